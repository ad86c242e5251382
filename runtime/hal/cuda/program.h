/* CUBIN and PTX images, and their kernels. */
#ifndef HX_HAL_CUDA_PROGRAM_H
#define HX_HAL_CUDA_PROGRAM_H

#include "hal/cuda/device.h"

enum { HX_CUDA_MAX_ARGUMENTS = 4096 / sizeof(uint64_t) };

struct hx_kernel {
  CUfunction function;
  hx_entry entry;
  hx_kernel *next;
};

int hx_cuda_rank(hx_device *base, const hx_image *image);
hexir_status hx_cuda_load(hx_device *base, const hx_image *image, hx_program **loaded,
                          hexir_error *error);
hexir_status hx_cuda_find(hx_program *program, const hx_entry *entry, hx_kernel **found,
                          hexir_error *error);
void hx_cuda_unload(hx_program *program);

#endif
