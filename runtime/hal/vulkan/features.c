#include "hal/vulkan/features.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_EXTENSIONS = 1024 };
enum { MATRIX = 0, SHADER = 1, FLOAT64 = 10, INT64 = 11, INT16 = 22, STORAGE_16_BIT = 4433 };

typedef struct {
  uint32_t capability, mask;
  size_t offset; /* Of a word in hx_vulkan_features, which has a bit of `mask` if it is there. */
  const char *name;
} need;

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define FEATURE(capability, what, version, field) \
  {capability, 1, offsetof(hx_vulkan_features, version.field), what " (" #field ")"}
#define SUBGROUP(capability, bit) \
  {capability, bit, offsetof(hx_vulkan_features, subgroups.supportedOperations), #bit}
/* NOLINTEND(bugprone-macro-parentheses) */

static const need needs[] = {
    FEATURE(9, "f16 arithmetic", v12, shaderFloat16),
    FEATURE(FLOAT64, "f64", v10.features, shaderFloat64),
    FEATURE(INT64, "i64", v10.features, shaderInt64),
    FEATURE(12, "i64 atomics", v12, shaderBufferInt64Atomics),
    FEATURE(INT16, "16-bit types", v10.features, shaderInt16),
    FEATURE(39, "8-bit types", v12, shaderInt8),
    FEATURE(STORAGE_16_BIT, "16-bit types in buffers", v11, storageBuffer16BitAccess),
    FEATURE(4434, "16-bit types in buffers", v11, uniformAndStorageBuffer16BitAccess),
    FEATURE(4448, "8-bit types in buffers", v12, storageBuffer8BitAccess),
    FEATURE(4449, "8-bit types in buffers", v12, uniformAndStorageBuffer8BitAccess),
    FEATURE(4466, "NaN and infinity", floats, shaderSignedZeroInfNanPreserveFloat32),
    FEATURE(HX_VULKAN_EXACT_FLOATS + 16, "NaN and infinity", floats,
            shaderSignedZeroInfNanPreserveFloat16),
    FEATURE(HX_VULKAN_EXACT_FLOATS + 32, "NaN and infinity", floats,
            shaderSignedZeroInfNanPreserveFloat32),
    FEATURE(HX_VULKAN_EXACT_FLOATS + 64, "NaN and infinity", floats,
            shaderSignedZeroInfNanPreserveFloat64),
    FEATURE(HX_VULKAN_ROUNDS_TO_EVEN + 16, "rounding to even", floats,
            shaderRoundingModeRTEFloat16),
    FEATURE(HX_VULKAN_ROUNDS_TO_EVEN + 32, "rounding to even", floats,
            shaderRoundingModeRTEFloat32),
    FEATURE(HX_VULKAN_ROUNDS_TO_EVEN + 64, "rounding to even", floats,
            shaderRoundingModeRTEFloat64),
    SUBGROUP(61, VK_SUBGROUP_FEATURE_BASIC_BIT),
    SUBGROUP(62, VK_SUBGROUP_FEATURE_VOTE_BIT),
    SUBGROUP(63, VK_SUBGROUP_FEATURE_ARITHMETIC_BIT),
    SUBGROUP(64, VK_SUBGROUP_FEATURE_BALLOT_BIT),
    SUBGROUP(65, VK_SUBGROUP_FEATURE_SHUFFLE_BIT),
    SUBGROUP(66, VK_SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT),
    SUBGROUP(67, VK_SUBGROUP_FEATURE_CLUSTERED_BIT),
};
static const need *const end_of_needs = needs + sizeof needs / sizeof *needs;

static void link_features(hx_vulkan_features *features, bool has_size_control) {
  *features = (hx_vulkan_features){
      .v10 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &features->v11},
      .v11 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
              .pNext = &features->v12},
      .v12 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
              .pNext = has_size_control ? &features->size_control : NULL},
      .size_control = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES},
      .floats = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES,
                 .pNext = &features->subgroups},
      .subgroups = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES},
  };
}

static const char memory_budget[] = "VK_EXT_memory_budget";
static const char size_control[] = "VK_EXT_subgroup_size_control";

static hexir_status find_extensions(VkPhysicalDevice physical, bool *has_memory_budget,
                                    bool *has_size_control, hexir_error *error) {
  uint32_t count = MAX_EXTENSIONS;
  VkExtensionProperties *all = calloc(count, sizeof *all);
  if (!all) return hx_out_of_memory(error);
  /* The device can do without any. */
  if (hx_vulkan.vkEnumerateDeviceExtensionProperties(physical, NULL, &count, all) < VK_SUCCESS)
    count = 0;
  for (uint32_t i = 0; i < count; i++) {
    *has_memory_budget |= strcmp(all[i].extensionName, memory_budget) == 0;
    *has_size_control |= strcmp(all[i].extensionName, size_control) == 0;
  }
  free(all);
  return HEXIR_OK;
}

hexir_status hx_vulkan_query_features(VkPhysicalDevice physical, hx_vulkan_features *features,
                                      hexir_error *error) {
  bool has_memory_budget = false, has_size_control = false;
  HX_TRY(find_extensions(physical, &has_memory_budget, &has_size_control, error));
  hx_vulkan_features all;
  link_features(&all, has_size_control);
  VkPhysicalDeviceProperties2 properties = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                            .pNext = &all.floats};
  hx_vulkan.vkGetPhysicalDeviceFeatures2(physical, &all.v10);
  hx_vulkan.vkGetPhysicalDeviceProperties2(physical, &properties);
  /* Some of the rest, such as robustBufferAccess, would slow every kernel. */
  link_features(features, has_size_control);
  for (const need *each = needs; each < end_of_needs; each++)
    memcpy((char *)features + each->offset, (char *)&all + each->offset, sizeof(uint32_t));
  features->v12.timelineSemaphore = all.v12.timelineSemaphore; /* Vulkan 1.2 requires it. */
  features->size_control.computeFullSubgroups = all.size_control.computeFullSubgroups;
  features->subgroups.subgroupSize = all.subgroups.subgroupSize;
  features->has_memory_budget = has_memory_budget;
  if (has_memory_budget) features->extensions[features->extension_count++] = memory_budget;
  if (has_size_control) features->extensions[features->extension_count++] = size_control;
  return HEXIR_OK;
}

const char *hx_vulkan_lack(const hx_vulkan_features *features, uint32_t capability) {
  if (capability == MATRIX || capability == SHADER) return NULL;
  for (const need *each = needs; each < end_of_needs; each++) {
    uint32_t word = 0;
    memcpy(&word, (const char *)features + each->offset, sizeof word);
    if (each->capability == capability) return word & each->mask ? NULL : each->name;
  }
  return "a SPIR-V capability that Hexir does not turn on";
}

/* Generated kernels store an f16 as 16 bits, and compute with it in f32. */
void hx_vulkan_list_types(const hx_vulkan_features *features, char *text, size_t capacity) {
  static const struct {
    const char *name;
    uint32_t computed, stored;
  } types[] = {{"f16", INT16, STORAGE_16_BIT}, {"f64", FLOAT64, SHADER}, {"i64", INT64, SHADER}};

  for (size_t i = 0; i < sizeof types / sizeof *types; i++)
    if (!hx_vulkan_lack(features, types[i].computed) && !hx_vulkan_lack(features, types[i].stored))
      hx_append(text, capacity, "%s%s", *text ? " " : "", types[i].name);
}
