/* Prints the bytes a second at which threads read a buffer over and over: read_speed THREADS BYTES
 */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { MAX_THREADS = 256, STREAMS = 4, TRIES = 9, HUGE_PAGE = 1 << 21 };

typedef uint64_t line __attribute__((vector_size(64)));

static size_t stream_lines;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* Several streams keep more loads in flight than one does. */
static void *read_share(void *share) {
  line *lines = share;
  line sum = {0};
  for (size_t i = 0; i < stream_lines; i++)
    for (size_t stream = 0; stream < STREAMS; stream++) sum ^= lines[stream * stream_lines + i];
  lines[0] = sum;
  return NULL;
}

int main(int argc, char **argv) {
  size_t threads = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
  if (threads == 0 || threads > MAX_THREADS) return 2;
  size_t bytes = (strtoul(argv[2], NULL, 10) / HUGE_PAGE + 1) * HUGE_PAGE;
  line *lines = aligned_alloc(HUGE_PAGE, bytes);
  if (!lines) return 1;
  madvise(lines, bytes, MADV_HUGEPAGE);
  memset(lines, 1, bytes);
  stream_lines = bytes / sizeof(line) / threads / STREAMS;

  double best = 0;
  for (int try = 0; try < TRIES; try++) {
    pthread_t others[MAX_THREADS];
    double start = now();
    for (size_t i = 1; i < threads; i++)
      if (pthread_create(&others[i], NULL, read_share, lines + i * STREAMS * stream_lines))
        return 1;
    read_share(lines);
    for (size_t i = 1; i < threads; i++) pthread_join(others[i], NULL);
    double rate = (double)bytes / (now() - start);
    best = rate > best ? rate : best;
  }
  printf("%.0f\n", best);
  free(lines);
  return 0;
}
