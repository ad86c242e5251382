/* Compiled pipelines are shared by all modules on a device and, if HEXIR_CACHE_DIR is set, kept in
 * a file there. A file that cannot be read or written only costs time. */
#ifndef HX_HAL_VULKAN_PIPELINE_CACHE_H
#define HX_HAL_VULKAN_PIPELINE_CACHE_H

#include "hal/vulkan/device.h"

hexir_status hx_vulkan_open_pipeline_cache(hx_vulkan_device *device, hexir_error *error);

/* Writes the file, if the cache has grown. */
void hx_vulkan_save_pipeline_cache(hx_vulkan_device *device);

#endif
