/* The memory behind the tensors that the user holds. */
#ifndef HX_DEVICE_TENSOR_H
#define HX_DEVICE_TENSOR_H

#include "hal/hal.h"

/* Gives `tensor` a buffer of `bytes` bytes. `queue` is the one that it is a result of, or NULL. */
hexir_status hx_tensor_allocate(hexir_tensor *tensor, hx_device *device, hx_queue *queue,
                                size_t bytes, hexir_error *error);

/* Notes that another library takes the tensor for work on this CUDA stream, which may outlast the
 * tensor. HEXIR_STREAM_DEFAULT is any stream. It is exported for the Python package alone. */
HEXIR_API void hx_tensor_lend(const hexir_tensor *tensor, hexir_stream stream);

void hx_buffer_retain(hx_memory *buffer);
void hx_buffer_release(hx_memory *buffer);

/* Checks a user's tensor and finds its memory. `borrowed` stands for plain host memory, and must
 * last as long as the span. */
hexir_status hx_tensor_span(const hexir_tensor *tensor, hx_device *cpu, hx_memory *borrowed,
                            hx_span *span, hexir_error *error);

#endif
