/* Reads what a SPIR-V module asks of the device. */
#ifndef HX_HAL_VULKAN_SPIRV_H
#define HX_HAL_VULKAN_SPIRV_H

#include "hal/vulkan/commands.h"

typedef struct {
  const char *lack; /* The first capability that the device does not have, or NULL. */
  bool is_texture[HX_VULKAN_MAX_BINDINGS];
} hx_vulkan_demands;

hexir_status hx_vulkan_read_spirv(const hx_image *image, const hx_vulkan_features *features,
                                  hx_vulkan_demands *demands, hexir_error *error);

#endif
