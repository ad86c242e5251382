#include "hal/vulkan/memory.h"

#include <stdlib.h>

#include "base/dtype.h"
#include "base/system.h"
#include "hal/memory.h"
#include "hal/vulkan/commands.h"

static const VkImageSubresourceRange whole_image = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};
static const VkImageSubresourceLayers only_layer = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1};

static hexir_status create_buffer(hx_vulkan_device *device, hx_vulkan_memory *memory,
                                  hx_vulkan_pool pool, hexir_error *error) {
  VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                             .size = hx_round_up(memory->base.extent.bytes, sizeof(uint32_t)),
                             .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  VkMemoryRequirements needs;
  HX_TRY(hx_vulkan_require_heap(device, pool, info.size, error));
  HX_TRY(HX_VULKAN_CREATE(device, error, vkCreateBuffer, &info, &memory->buffer));
  hx_vulkan.vkGetBufferMemoryRequirements(device->handle, memory->buffer, &needs);
  HX_TRY(hx_vulkan_take_slice(device, pool, &needs, &memory->slice, error));
  return HX_VULKAN_CALL(device, error, vkBindBufferMemory, device->handle, memory->buffer,
                        memory->slice.memory, memory->slice.offset);
}

/* Every device can store to these. */
static VkFormat format_for(hexir_dtype dtype) {
  if (hx_dtypes[dtype].size == 4) return VK_FORMAT_R32G32B32A32_UINT;
  return hx_dtypes[dtype].size == 2 ? VK_FORMAT_R16G16B16A16_UINT : VK_FORMAT_R8G8B8A8_UINT;
}

static hexir_status change_layout(hx_vulkan_commands *commands, VkImage image, hexir_error *error) {
  VkImageMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                  .dstAccessMask = HX_VULKAN_READS | HX_VULKAN_WRITES,
                                  .oldLayout = VK_IMAGE_LAYOUT_UNDEFINED,
                                  .newLayout = VK_IMAGE_LAYOUT_GENERAL,
                                  .srcQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
                                  .dstQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
                                  .image = image,
                                  .subresourceRange = whole_image};
  HX_TRY(hx_vulkan_begin(commands, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT, error));
  hx_vulkan.vkCmdPipelineBarrier(commands->buffer, HX_VULKAN_STAGES, HX_VULKAN_STAGES, 0, 0, NULL,
                                 0, NULL, 1, &barrier);
  HX_TRY(hx_vulkan_submit(commands, NULL, error));
  return hx_vulkan_finish(commands, error);
}

static hexir_status create_texture(hx_vulkan_device *device, hx_vulkan_memory *memory,
                                   hexir_error *error) {
  hx_extent extent = memory->base.extent;
  HX_TRY(hx_require_texture_fits(&device->base, extent, hx_vulkan_texture_side(device), error));
  VkImageCreateInfo info = {.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                            .imageType = VK_IMAGE_TYPE_2D,
                            .format = format_for(extent.dtype),
                            .extent = {extent.width, extent.height, 1},
                            .mipLevels = 1,
                            .arrayLayers = 1,
                            .samples = VK_SAMPLE_COUNT_1_BIT,
                            .tiling = VK_IMAGE_TILING_OPTIMAL,
                            .usage = VK_IMAGE_USAGE_STORAGE_BIT | VK_IMAGE_USAGE_TRANSFER_SRC_BIT |
                                     VK_IMAGE_USAGE_TRANSFER_DST_BIT};
  VkMemoryRequirements needs;
  HX_TRY(hx_vulkan_require_heap(device, HX_VULKAN_TEXTURES, extent.bytes, error));
  HX_TRY(HX_VULKAN_CREATE(device, error, vkCreateImage, &info, &memory->image));
  hx_vulkan.vkGetImageMemoryRequirements(device->handle, memory->image, &needs);
  HX_TRY(hx_vulkan_take_slice(device, HX_VULKAN_TEXTURES, &needs, &memory->slice, error));
  HX_TRY(HX_VULKAN_CALL(device, error, vkBindImageMemory, device->handle, memory->image,
                        memory->slice.memory, memory->slice.offset));
  VkImageViewCreateInfo view = {.sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                                .image = memory->image,
                                .viewType = VK_IMAGE_VIEW_TYPE_2D,
                                .format = info.format,
                                .subresourceRange = whole_image};
  HX_TRY(HX_VULKAN_CREATE(device, error, vkCreateImageView, &view, &memory->view));

  hx_vulkan_commands commands = {.device = device};
  hexir_status status = change_layout(&commands, memory->image, error);
  hx_vulkan_destroy_commands(&commands);
  return status;
}

static hexir_status create(hx_vulkan_device *device, hx_extent extent, hx_vulkan_pool pool,
                           hx_vulkan_memory **created, hexir_error *error) {
  HX_TRY(hx_vulkan_enter(device, error));
  hx_vulkan_memory *memory = calloc(1, sizeof *memory);
  if (!memory) return hx_out_of_memory(error);
  memory->base.device = &device->base;
  memory->base.extent = extent;
  hexir_status status = pool == HX_VULKAN_TEXTURES ? create_texture(device, memory, error)
                                                   : create_buffer(device, memory, pool, error);
  if (status == HEXIR_OK)
    *created = memory;
  else
    hx_vulkan_release(&memory->base);
  return status;
}

hexir_status hx_vulkan_allocate(hx_device *base, hx_extent extent, hx_memory **allocated,
                                hexir_error *error) {
  hx_vulkan_memory *memory = NULL;
  hx_vulkan_pool pool = extent.width ? HX_VULKAN_TEXTURES : HX_VULKAN_BUFFERS;
  HX_TRY(create(hx_vulkan_device_of(base), extent, pool, &memory, error));
  *allocated = &memory->base;
  return HEXIR_OK;
}

hexir_status hx_vulkan_allocate_staging(hx_vulkan_device *device, size_t bytes,
                                        hx_vulkan_memory **allocated, hexir_error *error) {
  return create(device, (hx_extent){.bytes = bytes}, HX_VULKAN_STAGING, allocated, error);
}

void hx_vulkan_release(hx_memory *base) {
  hx_vulkan_memory *memory = (hx_vulkan_memory *)base;
  if (hx_vulkan_is_alive()) {
    hx_vulkan_device *device = hx_vulkan_device_of(base->device);
    hx_vulkan.vkDestroyImageView(device->handle, memory->view, NULL);
    hx_vulkan.vkDestroyImage(device->handle, memory->image, NULL);
    hx_vulkan.vkDestroyBuffer(device->handle, memory->buffer, NULL);
    hx_vulkan_return_slice(device, &memory->slice);
  }
  free(memory);
}

static VkOffset3D first_row(hx_span texture) {
  return (VkOffset3D){0, (int32_t)(texture.offset / hx_granule(texture)), 0};
}

static VkExtent3D rows(hx_span texture) {
  uint32_t count = (uint32_t)(texture.size / hx_granule(texture));
  return (VkExtent3D){texture.memory->used_width, count, 1};
}

static VkBufferImageCopy region_between(hx_span buffer, hx_span texture) {
  return (VkBufferImageCopy){buffer.offset, 0, 0, only_layer, first_row(texture), rows(texture)};
}

void hx_vulkan_record_copy(VkCommandBuffer commands, hx_span to, hx_span from) {
  const hx_vulkan_memory *target = hx_vulkan_memory_of(to), *source = hx_vulkan_memory_of(from);
  const VkImageLayout layout = VK_IMAGE_LAYOUT_GENERAL;
  if (source->image && target->image) {
    VkImageCopy region = {only_layer, first_row(from), only_layer, first_row(to), rows(from)};
    hx_vulkan.vkCmdCopyImage(commands, source->image, layout, target->image, layout, 1, &region);
  } else if (source->image) {
    VkBufferImageCopy region = region_between(to, from);
    hx_vulkan.vkCmdCopyImageToBuffer(commands, source->image, layout, target->buffer, 1, &region);
  } else if (target->image) {
    VkBufferImageCopy region = region_between(from, to);
    hx_vulkan.vkCmdCopyBufferToImage(commands, source->buffer, target->image, layout, 1, &region);
  } else {
    VkBufferCopy region = {from.offset, to.offset, from.size};
    hx_vulkan.vkCmdCopyBuffer(commands, source->buffer, target->buffer, 1, &region);
  }
  hx_vulkan_barrier(commands);
}
