/* The process's one thread pool. */
#ifndef HX_HAL_CPU_POOL_H
#define HX_HAL_CPU_POOL_H

#include <stddef.h>
#include <stdint.h>

#include "base/stop.h"

enum { HX_MAX_THREADS = 1024 };

/* The ABI of a CPU kernel: runs tasks [begin, end) and returns how many tasks there are in all. */
typedef int64_t hx_cpu_function(int64_t *arguments, int64_t begin, int64_t end, int64_t threads,
                                void *scratch);

typedef struct {
  hx_cpu_function *function;
  int64_t *arguments;
  uint32_t threads;
  char *scratch; /* A piece of `scratch_stride` bytes for each thread. */
  size_t scratch_stride;
  hx_stop *stop;
} hx_job;

/* Runs every task of the job, unless it is stopped. A caller that finds the pool taken does all the
 * work itself; the tasks are the same either way, and so are the results. */
void hx_pool_run(const hx_job *job);

#endif
