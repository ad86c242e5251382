/* Runs `argv[1]` jobs of changing sizes from each of two callers, on teams of up to 40 threads.
 * Tasks write plain memory, so ThreadSanitizer sees whether the pool orders them with the caller.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "hal/cpu/pool.h"

enum { MOST_TASKS = 3000, MOST_THREADS = 40, JOBS_BETWEEN_PAUSES = 50 };

static int jobs;

/* The arguments are the number of tasks, and then how often each has run. */
static int64_t count(int64_t *arguments, int64_t begin, int64_t end, int64_t threads,
                     void *scratch) {
  (void)threads;
  for (int64_t task = begin; task < end; task++) arguments[1 + task]++, ++*(int64_t *)scratch;
  if (begin % 7 == 3) sched_yield(); /* So that workers take part, however few the cores. */
  return arguments[0];
}

static void *call(void *seed) {
  for (int number = 0; number < jobs; number++) {
    int64_t arguments[1 + MOST_TASKS + 1] = {1 + rand_r(seed) % (number % 2 ? 50 : MOST_TASKS)};
    int64_t scratch[MOST_THREADS] = {0};
    hx_stop stop = {0};
    uint32_t threads = 1 + rand_r(seed) % MOST_THREADS;
    hx_pool_run(&(hx_job){count, arguments, threads, (char *)scratch, sizeof *scratch, &stop});
    for (int task = 0; task <= MOST_TASKS; task++) {
      if (arguments[1 + task] == (task < arguments[0])) continue;
      fprintf(stderr, "job %d ran task %d %d times\n", number, task, (int)arguments[1 + task]);
      exit(1);
    }
    if (number % JOBS_BETWEEN_PAUSES == 0) usleep(rand_r(seed) % 3000); /* Workers fall asleep. */
  }
  return NULL;
}

int main(int argc, char **argv) {
  jobs = argc > 1 ? atoi(argv[1]) : 0;
  unsigned seeds[] = {1, 2};
  pthread_t other;
  if (pthread_create(&other, NULL, call, &seeds[0])) return 1;
  call(&seeds[1]);
  return pthread_join(other, NULL);
}
