/* Which of SPIR-V's capabilities a device has. */
#ifndef HX_HAL_VULKAN_FEATURES_H
#define HX_HAL_VULKAN_FEATURES_H

#include "hal/vulkan/library.h"

typedef struct {
  VkPhysicalDeviceFeatures2 v10; /* Heads a chain of the four, with which to create the device. */
  VkPhysicalDeviceVulkan11Features v11;
  VkPhysicalDeviceVulkan12Features v12;
  VkPhysicalDeviceSubgroupSizeControlFeatures size_control;
  VkPhysicalDeviceFloatControlsProperties floats;
  VkPhysicalDeviceSubgroupProperties subgroups;
  const char *extensions[2];
  uint32_t extension_count;
  bool has_memory_budget;
} hx_vulkan_features;

/* Keeps just the features and extensions that the runtime or some capability needs. */
hexir_status hx_vulkan_query_features(VkPhysicalDevice physical, hx_vulkan_features *features,
                                      hexir_error *error);

/* Plus a float's bits, these stand for the execution modes SignedZeroInfNanPreserve and
 * RoundingModeRTE. */
enum { HX_VULKAN_EXACT_FLOATS = 1 << 24, HX_VULKAN_ROUNDS_TO_EVEN = 2 << 24 };

/* What the device lacks for a capability, such as "f64 (shaderFloat64)"; NULL if nothing. */
const char *hx_vulkan_lack(const hx_vulkan_features *features, uint32_t capability);

/* "f16 f64 i64". */
void hx_vulkan_list_types(const hx_vulkan_features *features, char *text, size_t capacity);

#endif
