/* Drives the C API through faults and load: stress SCENARIO lookup.hxb DEVICE. */
#include <hexir.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "resources.h"

#define CHECK(condition)                                                                     \
  do {                                                                                       \
    if (!(condition)) {                                                                      \
      fprintf(stderr, "line %d: %s; last error: %s\n", __LINE__, #condition, error.message); \
      exit(1);                                                                               \
    }                                                                                        \
  } while (0)

enum { MOST = 64, THREADS = 8 };

static const char *path;
static hexir_load_options options = {.threads = 3};
static _Thread_local hexir_error error;

/* Runs y = TABLE[i] + x on n elements, and checks the result if there is one. */
static hexir_status run_into(hexir_context *context, int64_t n, hexir_tensor *y, uint32_t flags) {
  float x[MOST];
  int64_t i[MOST];
  for (int k = 0; k < n; k++) x[k] = (float)k, i[k] = k % 5;
  hexir_tensor inputs[] = {{.data = x, .dtype = HEXIR_F32, .rank = 1, .shape = {n}},
                           {.data = i, .dtype = HEXIR_I64, .rank = 1, .shape = {n}}};
  hexir_status status = hexir_run(context, inputs, 2, y, 1, flags, &error);
  if (status == HEXIR_OK) status = hexir_wait(context, &error);
  if (status != HEXIR_OK) return status;
  hexir_tensor copy = {.data = x, .dtype = HEXIR_F32, .rank = 1, .shape = {n}};
  status = hexir_tensor_copy(&copy, y, &error);
  for (int k = 0; status == HEXIR_OK && k < n; k++) CHECK(x[k] == (float)(k + 10 * (k % 5 + 1)));
  return status;
}

static hexir_status run(hexir_context *context, int64_t n, uint32_t flags) {
  hexir_tensor y = {0};
  hexir_status status = run_into(context, n, &y, flags);
  hexir_tensor_release(&y);
  return status;
}

/* Loads the module from its file, and then again from that module's bytes. */
static hexir_status load_twice(hexir_module **module) {
  hexir_module *first = NULL;
  hexir_status status = hexir_module_load(path, &options, &first, &error);
  if (status != HEXIR_OK) return status;
  size_t size = 0;
  const void *bytes = hexir_module_bytes(first, &size);
  status = hexir_module_load_bytes(bytes, size, &options, module, &error);
  hexir_module_free(first);
  return status;
}

static hexir_status whole_life(void) {
  hexir_module *module = NULL;
  hexir_context *context = NULL;
  hexir_tensor large = {.dtype = HEXIR_U8, .rank = 1, .shape = {3 << 20}};
  hexir_status status = load_twice(&module);
  if (status == HEXIR_OK) status = hexir_context_create(module, &context, &error);
  hexir_module_free(module);
  static const int64_t sizes[] = {3, 3, 3, MOST, 5};
  for (uint32_t k = 0; status == HEXIR_OK && k < 5; k++) status = run(context, sizes[k], k % 4);
  if (status == HEXIR_OK)
    status = hexir_tensor_allocate(&large, options.device, HEXIR_STORAGE_BUFFER, &error);
  hexir_tensor_release(&large);
  hexir_context_free(context);
  return status;
}

/* A refusal that the runtime can work around, as of a thread, must leave the result right. */
static void fail_each_allocation(void) {
  int failures = 0;
  do {
    requests = 0;
    doomed_request++;
    error.message[0] = '\0';
    hexir_status status = whole_life();
    CHECK(status == HEXIR_OK || (requests >= doomed_request && error.message[0]));
    CHECK(mapped_pages == 0);
    failures += status != HEXIR_OK;
  } while (requests >= doomed_request);
  printf("%d\n", failures);
}

static void stay_warm(hexir_module *module) {
  hexir_context *context = NULL;
  CHECK(hexir_context_create(module, &context, &error) == HEXIR_OK);
  for (int k = 0; k < 1000; k++) {
    if (k == 4) requests = 0;
    CHECK(run(context, MOST, 0) == HEXIR_OK);
  }
  CHECK(requests == 0);

  float own[4];
  hexir_tensor y = {.data = own, .dtype = HEXIR_F32, .rank = 1, .shape = {4}};
  CHECK(run_into(context, 5, &y, 0) == HEXIR_BAD_ARGUMENT);
  CHECK(strcmp(error.message, "result 'y': it needs 20 bytes, but was given 16") == 0);
  CHECK(run_into(context, 3, &y, 0) == HEXIR_OK && y.data == own && y.shape[0] == 3 && !y.buffer);
  hexir_tensor absent[2] = {{.dtype = HEXIR_F32, .rank = 1, .shape = {1}}};
  CHECK(hexir_run(context, absent, 2, &y, 1, 0, NULL) == HEXIR_BAD_ARGUMENT);
  CHECK(hexir_run(context, absent, 1, &y, 1, 0, NULL) == HEXIR_BAD_ARGUMENT);
  hexir_context_free(context);
}

static void *call_repeatedly(void *module) {
  hexir_context *context = NULL;
  CHECK(hexir_context_create(module, &context, &error) == HEXIR_OK);
  CHECK(hexir_context_set_stream(context, HEXIR_STREAM_PER_THREAD, &error) == HEXIR_OK);
  for (uint32_t k = 0; k < 200; k++) CHECK(run(context, k % MOST, k % 4) == HEXIR_OK);
  hexir_context_free(context);
  CHECK(whole_life() == HEXIR_OK);
  return NULL;
}

static void share_between_threads(hexir_module *module) {
  pthread_t threads[THREADS];
  for (int k = 0; k < THREADS; k++)
    CHECK(pthread_create(&threads[k], NULL, call_repeatedly, module) == 0);
  for (int k = 0; k < THREADS; k++) pthread_join(threads[k], NULL);
}

static void *cancel(void *context) {
  hexir_cancel(context);
  return NULL;
}

/* Wherever in a run or between two a cancel lands, it is reported once and spoils no result. */
static void cancel_at_any_moment(hexir_module *module) {
  hexir_context *context = NULL;
  CHECK(hexir_context_create(module, &context, &error) == HEXIR_OK);
  for (uint32_t k = 0; k < 200; k++) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, cancel, context) == 0);
    hexir_status status = HEXIR_OK;
    while (status == HEXIR_OK) status = run(context, MOST, k % 4);
    CHECK(status == HEXIR_CANCELLED);
    pthread_join(thread, NULL);
    CHECK(run(context, MOST, k % 4) == HEXIR_OK);
  }
  hexir_context_free(context);
}

static long resident_bytes(void) {
  char line[128];
  FILE *sizes = fopen("/proc/self/statm", "r");
  CHECK(sizes && fgets(line, sizeof line, sizes));
  fclose(sizes);
  return strtol(strchr(line, ' '), NULL, 10) * getpagesize();
}

/* Prints the growth of the heap and of resident memory, over 100,000 calls and then 1,000 loads. */
static void measure_growth(hexir_module *module) {
  hexir_context *context = NULL;
  CHECK(hexir_context_create(module, &context, &error) == HEXIR_OK);
  long growth[2][2];
  for (int round = 0; round < 2; round++) { /* The first round warms up. */
    for (int is_loading = 0; is_loading < 2; is_loading++) {
      long resident = resident_bytes();
      long heap = (long)mallinfo2().uordblks;
      for (uint32_t k = 0; k < (is_loading ? 500 : 100000) / (round ? 1 : 10); k++)
        CHECK((is_loading ? whole_life() : run(context, k % MOST, k % 4)) == HEXIR_OK);
      growth[is_loading][0] = (long)mallinfo2().uordblks - heap;
      growth[is_loading][1] = resident_bytes() - resident;
    }
  }
  printf("%ld %ld %ld %ld\n", growth[0][0], growth[0][1], growth[1][0], growth[1][1]);
  hexir_context_free(context);
}

static atomic_bool has_forked;

static void *keep_busy(void *unused) {
  while (!has_forked) CHECK(whole_life() == HEXIR_OK);
  return unused;
}

/* Other threads hold the runtime's lock and its pool at any moment, and the child has none of them.
 */
static void fork_while_busy(hexir_module *module) {
  hexir_context *context = NULL;
  CHECK(hexir_context_create(module, &context, &error) == HEXIR_OK);
  pthread_t threads[2];
  for (int k = 0; k < 2; k++) CHECK(pthread_create(&threads[k], NULL, keep_busy, NULL) == 0);
  for (int k = 0; k < 50; k++) {
    CHECK(run(context, MOST, 0) == HEXIR_OK);
    pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(run(context, MOST, 0) != HEXIR_OK || whole_life() != HEXIR_OK);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  }
  has_forked = true;
  for (int k = 0; k < 2; k++) pthread_join(threads[k], NULL);
  hexir_context_free(context);
}

static void with_module(void (*scenario)(hexir_module *)) {
  hexir_module *module = NULL;
  CHECK(hexir_module_load(path, &options, &module, &error) == HEXIR_OK);
  scenario(module);
  hexir_module_free(module);
}

int main(int argc, char **argv) {
  CHECK(argc == 4);
  path = argv[2];
  options.device = argv[3];
  const char *scenario = argv[1];
  if (strcmp(scenario, "allocations") == 0)
    fail_each_allocation();
  else if (strcmp(scenario, "warm") == 0)
    with_module(stay_warm);
  else if (strcmp(scenario, "threads") == 0)
    with_module(share_between_threads);
  else if (strcmp(scenario, "cancel") == 0)
    with_module(cancel_at_any_moment);
  else if (strcmp(scenario, "growth") == 0)
    with_module(measure_growth);
  else if (strcmp(scenario, "fork") == 0)
    with_module(fork_while_busy);
  else
    return 2;
  return 0;
}
