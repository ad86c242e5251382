/* The way into and out of a run: the user's inputs and results. */
#ifndef HX_VM_PORTS_H
#define HX_VM_PORTS_H

#include "vm/context.h"

/* Checks the inputs against the module's types, and sets the dimensions' registers from them. */
hexir_status hx_bind_inputs(hexir_context *context, const hexir_tensor *inputs, hexir_error *error);

/* INPUT: finds the input in host memory. */
hexir_status hx_input_on_host(hexir_context *context, uint32_t index, hx_span *span,
                              hexir_error *error);

/* UPLOAD_INPUT: copies the input to `span`, or points `span` at it if it is on that device. */
hexir_status hx_input_into(hexir_context *context, uint32_t index, hx_span *span,
                           hexir_error *error);

/* RESULT: gives the result this dtype and shape, and memory. `home` is where it is computed. */
hexir_status hx_place_result(hexir_context *context, uint32_t index, const hexir_tensor *type,
                             hx_device *home, hx_span *span, hexir_error *error);

hexir_status hx_check_results_set(const hexir_context *context, hexir_error *error);

#endif
