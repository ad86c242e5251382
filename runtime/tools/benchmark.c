/* --benchmark: whole runs are timed undisturbed, and then further runs kernel by kernel. */
#include <stdio.h>

#include "base/system.h"
#include "tools/timing.h"

enum {
  DEFAULT_NANOSECONDS = 1000 * 1000 * 1000,
  FEWEST_RUNS = 3,
  MOST_DEFAULT_RUNS = 100 * 1000,
  MOST_PROFILED_RUNS = 25,
};

/* All the calls of one kernel on one device in a run. */
typedef struct {
  const hx_timing *first;
  double calls, nanoseconds, flops;
} row;

static int by_value(const void *a, const void *b) {
  return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static int by_word_then_duration(const void *a, const void *b) {
  const hx_timing *x = a;
  const hx_timing *y = b;
  if (x->word != y->word) return x->word < y->word ? -1 : 1;
  return by_value(&x->duration, &y->duration);
}

static int slowest_first(const void *a, const void *b) {
  double difference = ((const row *)b)->nanoseconds - ((const row *)a)->nanoseconds;
  return (difference > 0) - (difference < 0);
}

static bool wants_more(const hx_options *options, size_t runs, int64_t elapsed) {
  if (options->benchmark_runs) return runs < options->benchmark_runs;
  return runs < FEWEST_RUNS || (elapsed < DEFAULT_NANOSECONDS && runs < MOST_DEFAULT_RUNS);
}

static hexir_status time_runs(hx_runner *runner, hx_vector *durations, hexir_error *error) {
  HX_TRY(hx_runner_run(runner, NULL, NULL, error)); /* Warms the arenas and the threads. */
  int64_t elapsed = 0;
  size_t runs = 0;
  do {
    int64_t start = hx_nanoseconds();
    HX_TRY(hx_runner_run(runner, NULL, NULL, error));
    int64_t duration = hx_nanoseconds() - start;
    HX_TRY(hx_vector_append(durations, &duration, sizeof duration, error));
    elapsed += duration;
  } while (wants_more(runner->options, ++runs, elapsed));
  int64_t *sorted = durations->data;
  qsort(sorted, runs, sizeof *sorted, by_value);
  int64_t median = sorted[runs / 2];
  printf("median %.4f ms, fastest %.4f ms, slowest %.4f ms (%zu runs, %u threads)\n",
         (double)median / 1e6, (double)sorted[0] / 1e6, (double)sorted[runs - 1] / 1e6, runs,
         runner->module->threads);
  return HEXIR_OK;
}

/* Adds each DISPATCH's median to its kernel's row. Returns the number of rows. */
static size_t tabulate(hx_timing *timings, size_t count, size_t runs, row *rows) {
  qsort(timings, count, sizeof *timings, by_word_then_duration);
  size_t row_count = 0;
  for (size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && timings[end].word == timings[first].word) end++;
    const hx_timing *median = &timings[(first + end) / 2];
    row *own = rows;
    while (own->first &&
           (own->first->kernel != median->kernel || own->first->device != median->device))
      own++;
    if (!own->first) rows[row_count++].first = median;
    double share = (double)(end - first) / (double)runs; /* Of the runs that reached it. */
    own->calls += share * (double)median->calls;
    own->nanoseconds += share * (double)median->duration;
    own->flops += share * (double)median->flops;
  }
  qsort(rows, row_count, sizeof *rows, slowest_first);
  return row_count;
}

static void print_rows(const row *rows, size_t count, double between) {
  row total = {.nanoseconds = between};
  int width = (int)strlen("kernel");
  for (const row *r = rows; r < rows + count; r++) {
    total = (row){NULL, total.calls + r->calls, total.nanoseconds + r->nanoseconds,
                  total.flops + r->flops};
    if ((int)strlen(r->first->kernel) > width) width = (int)strlen(r->first->kernel);
  }
  printf("\n%10s %6s %6s %8s  %-9s %-*s  %s\n", "ms", "share", "calls", "GFLOP/s", "device", width,
         "kernel", "source nodes of the first call");
  for (const row *r = rows; r < rows + count; r++)
    printf("%10.4f %5.1f%% %6.0f %8.1f  %-9s %-*s  %s\n", r->nanoseconds / 1e6,
           100 * r->nanoseconds / total.nanoseconds, r->calls, r->flops / r->nanoseconds,
           r->first->device->name, width, r->first->kernel, r->first->nodes);
  printf("%10.4f %5.1f%% %6s %8s  between kernels: copies, checks and loops\n", between / 1e6,
         100 * between / total.nanoseconds, "", "");
  printf("%10.4f %5.1f%% %6.0f %8.1f  in all\n", total.nanoseconds / 1e6, 100.0, total.calls,
         total.flops / total.nanoseconds);
}

/* Adds up the timings of each DISPATCH from `first` on, since a loop's steps may differ in length.
   Returns the time of them all. */
static int64_t merge_steps(hx_vector *timings, size_t first) {
  size_t count = timings->size / sizeof(hx_timing) - first;
  if (count == 0) return 0;
  hx_timing *run = (hx_timing *)timings->data + first;
  qsort(run, count, sizeof *run, by_word_then_duration);
  int64_t total = run->duration;
  hx_timing *last = run;
  for (const hx_timing *next = run + 1; next < run + count; next++) {
    total += next->duration;
    if (next->word != last->word) {
      *++last = *next;
      continue;
    }
    last->calls += next->calls;
    last->flops += next->flops;
    last->duration += next->duration;
  }
  timings->size = (first + (size_t)(last - run) + 1) * sizeof *run;
  return total;
}

static hexir_status profile(hx_runner *runner, size_t runs, hx_vector *timings,
                            hexir_error *error) {
  int64_t between[MOST_PROFILED_RUNS] = {0};
  for (size_t run = 0; run < runs; run++) {
    size_t first = timings->size / sizeof(hx_timing);
    int64_t start = hx_nanoseconds();
    HX_TRY(hx_time_kernels(runner, timings, error));
    between[run] = hx_nanoseconds() - start;
    between[run] -= merge_steps(timings, first);
  }
  qsort(between, runs, sizeof *between, by_value);
  int64_t median = between[runs / 2];
  size_t count = timings->size / sizeof(hx_timing);
  if (count == 0) return HEXIR_OK;
  row *rows = calloc(count + 1, sizeof *rows);
  if (!rows) return hx_out_of_memory(error);
  print_rows(rows, tabulate(timings->data, count, runs, rows), (double)median);
  free(rows);
  return HEXIR_OK;
}

hexir_status hx_benchmark(hx_runner *runner, hexir_error *error) {
  hx_vector durations = {0};
  hx_vector timings = {0};
  hexir_status status = time_runs(runner, &durations, error);
  size_t runs = durations.size / sizeof(int64_t);
  if (status == HEXIR_OK)
    status =
        profile(runner, runs < MOST_PROFILED_RUNS ? runs : MOST_PROFILED_RUNS, &timings, error);
  free(durations.data);
  free(timings.data);
  return status;
}
