#include "hal/vulkan/dispatch.h"

#include "base/system.h"
#include "hal/gpu/limits.h"
#include "hal/vulkan/memory.h"
#include "hal/vulkan/program.h"

static hexir_status bind(const hx_vulkan_device *device, const hx_kernel *kernel,
                         VkDescriptorSet set, uint32_t binding, hx_span span, hexir_error *error) {
  const hx_vulkan_memory *memory = hx_vulkan_memory_of(span);
  if (kernel->is_texture[binding] != (memory->image != NULL))
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "the kernel %s takes a %s as argument %u",
                   kernel->entry.symbol, memory->image ? "buffer" : "texture", binding);
  /* Some drivers check bounds in words, and would drop the last bytes. */
  size_t range = hx_round_up(span.size, sizeof(uint32_t));
  hx_limit bytes = {"bytes in one buffer", range, hx_vulkan_buffer_range(device)};
  if (memory->buffer) HX_TRY(hx_limit_at_run(&device->base, &kernel->entry, bytes, error));
  VkWriteDescriptorSet write = {
      .sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
      .dstSet = set,
      .dstBinding = binding,
      .descriptorCount = 1,
      .descriptorType = hx_vulkan_binding_type(kernel, binding),
      .pImageInfo = &(VkDescriptorImageInfo){NULL, memory->view, VK_IMAGE_LAYOUT_GENERAL},
      .pBufferInfo = &(VkDescriptorBufferInfo){memory->buffer, span.offset, range}};
  hx_vulkan.vkUpdateDescriptorSets(device->handle, 1, &write, 0, NULL);
  return HEXIR_OK;
}

static hexir_status bind_buffers(hx_vulkan_commands *commands, hx_span fault_flag,
                                 const hx_launch *launch, hexir_error *error) {
  const hx_kernel *kernel = launch->kernel;
  uint32_t count = kernel->entry.buffer_count;
  VkDescriptorSet set = NULL;
  HX_TRY(hx_vulkan_new_set(commands, kernel->set_layout, count + 1, &set, error));
  for (uint32_t i = 0; i <= count; i++) {
    /* The flag also stands in for an empty tensor, which is never read. */
    hx_span span = i < count && launch->buffers[i].size > 0 ? launch->buffers[i] : fault_flag;
    HX_TRY(bind(commands->device, kernel, set, i, span, error));
  }
  hx_vulkan.vkCmdBindDescriptorSets(commands->buffer, VK_PIPELINE_BIND_POINT_COMPUTE,
                                    kernel->layout, 0, 1, &set, 0, NULL);
  return HEXIR_OK;
}

static hexir_status push_sizes(hx_vulkan_commands *commands, const hx_launch *launch,
                               hexir_error *error) {
  const hx_kernel *kernel = launch->kernel;
  uint32_t count = kernel->entry.size_count;
  int32_t sizes[HX_VULKAN_MAX_SIZES];
  for (uint32_t i = 0; i < count; i++) {
    int64_t size = launch->sizes[i];
    hx_limit magnitude = {"as a size", size < 0 ? -(uint64_t)size : (uint64_t)size, INT32_MAX};
    HX_TRY(hx_limit_at_run(&commands->device->base, &kernel->entry, magnitude, error));
    sizes[i] = (int32_t)size;
  }
  if (count > 0)
    hx_vulkan.vkCmdPushConstants(commands->buffer, kernel->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                 count * sizeof *sizes, sizes);
  return HEXIR_OK;
}

hexir_status hx_vulkan_record_launches(hx_vulkan_commands *commands, hx_span fault_flag,
                                       const hx_launch *launches, size_t count,
                                       hexir_error *error) {
  const uint32_t *most = commands->device->properties.limits.maxComputeWorkGroupCount;
  for (const hx_launch *launch = launches; launch < launches + count; launch++) {
    const int64_t *grid = launch->grid;
    HX_TRY(hx_limit_grid(&commands->device->base, &launch->kernel->entry, grid, most, error));
    hx_vulkan.vkCmdBindPipeline(commands->buffer, VK_PIPELINE_BIND_POINT_COMPUTE,
                                launch->kernel->pipeline);
    HX_TRY(bind_buffers(commands, fault_flag, launch, error));
    HX_TRY(push_sizes(commands, launch, error));
    hx_vulkan.vkCmdDispatch(commands->buffer, (uint32_t)grid[0], (uint32_t)grid[1],
                            (uint32_t)grid[2]);
    hx_vulkan_barrier(commands->buffer);
  }
  return HEXIR_OK;
}
