/* CUBIN and PTX images, and their kernels. */
#ifndef HX_HAL_CUDA_PROGRAM_H
#define HX_HAL_CUDA_PROGRAM_H

#include "hal/cuda/device.h"

int hx_cuda_rank(hx_device *base, const hx_image *image);
hexir_status hx_cuda_load(hx_device *base, const hx_image *image, hx_program **loaded,
                          hexir_error *error);
hexir_status hx_cuda_find(hx_program *program, const hx_entry *entry, hx_kernel **found,
                          hexir_error *error);
void hx_cuda_unload(hx_program *program);

/* Queues kernels on a stream. The device has been entered. */
hexir_status hx_cuda_start_kernels(hx_cuda_device *device, CUstream stream, CUdeviceptr fault_flag,
                                   const hx_launch *launches, size_t count, hexir_error *error);

#endif
