/* Times each kernel of a run. A GPU is waited for after every kernel, so nothing overlaps. */
#ifndef HX_TOOLS_TIMING_H
#define HX_TOOLS_TIMING_H

#include "tools/runner.h"

typedef struct {
  uint32_t word; /* Tells one DISPATCH from another. */
  const char *kernel, *nodes;
  const hx_device *device;
  int64_t calls, flops;
  int64_t start, duration; /* In nanoseconds. */
} hx_timing;

/* Runs the module once, and appends an hx_timing for each kernel that it ran. */
hexir_status hx_time_kernels(hx_runner *runner, hx_vector *timings, hexir_error *error);

#endif
