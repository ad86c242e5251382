/* Which of SPIR-V's capabilities a device has. */
#ifndef HX_HAL_VULKAN_FEATURES_H
#define HX_HAL_VULKAN_FEATURES_H

#include "hal/vulkan/library.h"

typedef struct {
  VkPhysicalDeviceFeatures2 v10; /* Heads a chain of the three, with which to create the device. */
  VkPhysicalDeviceVulkan11Features v11;
  VkPhysicalDeviceVulkan12Features v12;
  VkPhysicalDeviceFloatControlsProperties floats;
  VkPhysicalDeviceSubgroupProperties subgroups;
} hx_vulkan_features;

/* Keeps just the features that some capability needs. */
void hx_vulkan_query_features(VkPhysicalDevice physical, hx_vulkan_features *features);

/* Plus a float's bits, this stands for the execution mode SignedZeroInfNanPreserve. */
enum { HX_VULKAN_EXACT_FLOATS = 1 << 24 };

/* What the device lacks for a capability, such as "f64 (shaderFloat64)"; NULL if nothing. */
const char *hx_vulkan_lack(const hx_vulkan_features *features, uint32_t capability);

/* "f16 f64 i64". */
void hx_vulkan_list_types(const hx_vulkan_features *features, char *text, size_t capacity);

#endif
