/* Shader modules, and the pipelines made from them. docs/format.md has a shader's interface. */
#ifndef HX_HAL_VULKAN_PROGRAM_H
#define HX_HAL_VULKAN_PROGRAM_H

#include "hal/vulkan/commands.h"

enum { HX_VULKAN_MAX_SIZES = 64 };

struct hx_kernel {
  hx_entry entry;
  const bool *is_texture;
  VkDescriptorSetLayout set_layout;
  VkPipelineLayout layout;
  VkPipeline pipeline;
  hx_kernel *next;
};

int hx_vulkan_rank(hx_device *base, const hx_image *image);
hexir_status hx_vulkan_load(hx_device *base, const hx_image *image, hx_program **loaded,
                            hexir_error *error);
hexir_status hx_vulkan_find(hx_program *program, const hx_entry *entry, hx_kernel **found,
                            hexir_error *error);
void hx_vulkan_unload(hx_program *program);

static inline VkDescriptorType hx_vulkan_binding_type(const hx_kernel *kernel, uint32_t binding) {
  return kernel->is_texture[binding] ? VK_DESCRIPTOR_TYPE_STORAGE_IMAGE
                                     : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
}

#endif
