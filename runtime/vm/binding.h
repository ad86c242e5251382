/* A module's kernels and weights, loaded onto one device. */
#ifndef HX_VM_BINDING_H
#define HX_VM_BINDING_H

#include "hal/hal.h"
#include "module/file.h"

typedef struct {
  hx_program *program;
  bool is_refused;
} hx_loaded_image;

typedef struct {
  const hx_file *file;
  hx_device *device;
  hx_loaded_image *images; /* These five are indexed as the file's tables are. */
  hx_kernel **kernels;
  bool *is_refused; /* Kernels that the CPU runs in the device's place. */
  hx_span *weights;
  hx_memory **uploaded;                /* The allocation on a GPU that starts with a weight. */
  hx_memory mapped;                    /* The weights in the file, which the CPU uses in place. */
  size_t streamed_start, streamed_end; /* The part of them that the device streams. */
  const void *pinned;                  /* The pages of that part, if its driver has pinned them. */
  const char *ptx_target;              /* The target of PTX that was taken because no CUBIN fits. */
  size_t loaded_count, refused_count;  /* Of kernels. */
  hexir_error first_refusal;
} hx_binding;

/* Loads what that plan of every function uses on the device slots whose bits are set. Unload it
 * either way. With `may_refuse`, up to half of the kernels may be left to their CPU twins. */
hexir_status hx_binding_load(hx_binding *binding, const hx_file *file, size_t plan, uint32_t slots,
                             hx_device *device, hx_device *cpu, bool may_refuse,
                             hexir_error *error);
void hx_binding_unload(hx_binding *binding);

hexir_status hx_binding_load_kernel(hx_binding *binding, uint32_t kernel, hexir_error *error);

bool hx_kernel_has_image(const hx_file *file, uint32_t kernel, hx_image_format format);

#endif
