/* What a SPIR-V module asks of a device. */
#ifndef HX_HAL_VULKAN_SPIRV_H
#define HX_HAL_VULKAN_SPIRV_H

#include "hal/vulkan/commands.h"

typedef struct {
  const char *lack;  /* The first capability that the device does not have, or NULL. */
  bool cannot_round; /* Whether the device takes no order to round one of its floats to even. */
  uint32_t threads;  /* Along x. */
  bool is_texture[HX_VULKAN_MAX_BINDINGS];
} hx_vulkan_demands;

/* Fills a zeroed `demands`. */
hexir_status hx_vulkan_read_spirv(const hx_image *image, const hx_vulkan_features *features,
                                  hx_vulkan_demands *demands, hexir_error *error);

/* Takes RoundingModeRTE out of a module that has been read, and gives its new size in bytes. */
size_t hx_vulkan_drop_rounding(uint32_t *words, size_t size);

#endif
