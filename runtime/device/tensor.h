/* The memory behind the tensors that the user holds. */
#ifndef HX_DEVICE_TENSOR_H
#define HX_DEVICE_TENSOR_H

#include "hal/hal.h"

/* Gives `tensor` a buffer of `bytes` bytes. */
hexir_status hx_tensor_allocate(hexir_tensor *tensor, hx_device *device, size_t bytes,
                                hexir_error *error);

void hx_buffer_retain(hx_memory *buffer);
void hx_buffer_release(hx_memory *buffer);

/* Checks a user's tensor and finds its memory. `borrowed` stands for plain host memory, and must
 * last as long as the span. */
hexir_status hx_tensor_span(const hexir_tensor *tensor, hx_device *cpu, hx_memory *borrowed,
                            hx_span *span, hexir_error *error);

#endif
