#include "hal/hal.h"

static hexir_status count(int *devices, hexir_error *error) {
  *devices = 0;
  return hx_fail(error, HEXIR_UNAVAILABLE, "this runtime was built without Vulkan");
}

__attribute__((weak)) const hx_driver hx_vulkan_driver = {.name = "vulkan", .count = count};
