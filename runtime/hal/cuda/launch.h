/* Starting kernels, one by one or as a graph. */
#ifndef HX_HAL_CUDA_LAUNCH_H
#define HX_HAL_CUDA_LAUNCH_H

#include "hal/cuda/stream.h"

/* All of these need the device's context to be current. */
hexir_status hx_cuda_launch(hx_cuda_stream *stream, CUdeviceptr fault_flag,
                            const hx_launch *launches, size_t count, hexir_error *error);

hexir_status hx_cuda_graph_create(hx_cuda_device *device, CUdeviceptr fault_flag,
                                  const hx_launch *launches, size_t count, hx_recording **created,
                                  hexir_error *error);
/* Tells the driver of just the launches whose grids or arguments have changed. */
hexir_status hx_cuda_graph_update(hx_recording *graph, const hx_launch *launches,
                                  hexir_error *error);
hexir_status hx_cuda_graph_launch(hx_recording *graph, CUstream stream, hexir_error *error);
/* Without a context, as in a forked child, it frees only the host's memory. */
void hx_cuda_graph_destroy(hx_recording *graph, bool has_context);

#endif
