/* Times single kernels. A GPU is waited for before and after each, so nothing overlaps. */
#ifndef HX_VM_TIMING_H
#define HX_VM_TIMING_H

#include "vm/context.h"

/* For an observer, in place of hx_dispatch_start. The times are in nanoseconds. */
hexir_status hx_dispatch_timed(hexir_context *context, const hx_dispatch *dispatch, int64_t *start,
                               int64_t *duration, hexir_error *error);

/* Later runs add each kernel's nanoseconds to totals[kernel][0], or on a GPU to totals[kernel][1].
 * NULL ends that. It is exported for the Python package alone. */
HEXIR_API void hx_context_time_kernels(hexir_context *context, int64_t (*totals)[2]);

#endif
