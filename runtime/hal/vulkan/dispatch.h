/* Launches, as commands. */
#ifndef HX_HAL_VULKAN_DISPATCH_H
#define HX_HAL_VULKAN_DISPATCH_H

#include "hal/vulkan/commands.h"

hexir_status hx_vulkan_record_launches(hx_vulkan_commands *commands, hx_span fault_flag,
                                       const hx_launch *launches, size_t count, hexir_error *error);

#endif
