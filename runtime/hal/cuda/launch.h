/* Starts kernels, one by one or as a graph. The device's context must be current. */
#ifndef HX_HAL_CUDA_LAUNCH_H
#define HX_HAL_CUDA_LAUNCH_H

#include "hal/cuda/stream.h"

hexir_status hx_cuda_start_kernels(hx_cuda_stream *stream, CUdeviceptr fault_flag,
                                   const hx_launch *launches, size_t count, hexir_error *error);

/* Node by node. Capturing a stream would make another thread's cudaDeviceSynchronize fail. */
hexir_status hx_cuda_build_graph(hx_cuda_device *device, CUdeviceptr fault_flag,
                                 const hx_launch *launches, size_t count, CUgraphExec *executable,
                                 hexir_error *error);

#endif
