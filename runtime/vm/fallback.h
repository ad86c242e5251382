/* A kernel that its GPU cannot run, between others that it can, runs alone on the CPU. */
#ifndef HX_VM_FALLBACK_H
#define HX_VM_FALLBACK_H

#include "vm/context.h"

/* Makes the call one of the kernel's CPU twin. Its buffers, which are the context's
 * `argument_buffers`, move to the host; the caller copies the output back afterwards. */
hexir_status hx_move_to_cpu(hexir_context *context, hx_dispatch *call, hexir_error *error);

#endif
