/* Times each kernel of a run, and each streamed weight. A GPU is waited for after every one, so
 * nothing overlaps. */
#ifndef HX_TOOLS_TIMING_H
#define HX_TOOLS_TIMING_H

#include "tools/runner.h"

typedef struct {
  uint32_t word;              /* Tells one instruction from another. */
  const char *kernel, *nodes; /* For a STREAM, the kernel is `hx_streaming`. */
  const hx_device *device;
  int64_t calls, flops;
  uint32_t weight; /* These two are of a STREAM. */
  size_t bytes;
  int64_t start, duration; /* In nanoseconds. */
} hx_timing;

extern const char hx_streaming[];

/* Runs the module once, and appends an hx_timing for each. */
hexir_status hx_time_kernels(hx_runner *runner, hx_vector *timings, hexir_error *error);

#endif
