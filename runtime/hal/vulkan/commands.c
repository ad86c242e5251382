#include "hal/vulkan/commands.h"

enum { DESCRIPTORS_IN_POOL = HX_VULKAN_MAX_BINDINGS };

static VkDescriptorPool *pool_at(const hx_vulkan_commands *commands, size_t index) {
  return (VkDescriptorPool *)commands->descriptor_pools.data + index;
}

static size_t pool_count(const hx_vulkan_commands *commands) {
  return commands->descriptor_pools.size / sizeof(VkDescriptorPool);
}

static VkQueue vulkan_queue_of(const hx_vulkan_commands *commands) {
  return commands->device->queues[commands->is_second];
}

static hexir_status prepare(hx_vulkan_commands *commands, hexir_error *error) {
  hx_vulkan_device *device = commands->device;
  VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                  .queueFamilyIndex = device->family};
  if (!commands->fence)
    HX_TRY(HX_VULKAN_CREATE(device, error, vkCreateFence, &fence, &commands->fence));
  if (!commands->pool)
    HX_TRY(HX_VULKAN_CREATE(device, error, vkCreateCommandPool, &pool, &commands->pool));
  if (commands->buffer)
    return HX_VULKAN_CALL(device, error, vkResetCommandPool, device->handle, commands->pool, 0);
  VkCommandBufferAllocateInfo buffer = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                        .commandPool = commands->pool,
                                        .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                        .commandBufferCount = 1};
  return HX_VULKAN_CALL(device, error, vkAllocateCommandBuffers, device->handle, &buffer,
                        &commands->buffer);
}

hexir_status hx_vulkan_begin(hx_vulkan_commands *commands, VkCommandBufferUsageFlags usage,
                             hexir_error *error) {
  hx_vulkan_device *device = commands->device;
  HX_TRY(prepare(commands, error));
  for (; commands->pools_in_use > 0; commands->pools_in_use--)
    hx_vulkan.vkResetDescriptorPool(device->handle, *pool_at(commands, commands->pools_in_use - 1),
                                    0);
  commands->descriptors_left = 0;
  commands->awaited = commands->signalled = (hx_vulkan_point){0};
  VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                   .flags = usage};
  HX_TRY(HX_VULKAN_CALL(device, error, vkBeginCommandBuffer, commands->buffer, &info));
  commands->state = HX_VULKAN_RECORDING;
  return HEXIR_OK;
}

static void show_writes(VkCommandBuffer buffer, VkPipelineStageFlags stages, VkAccessFlags access) {
  VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                             .srcAccessMask = HX_VULKAN_WRITES,
                             .dstAccessMask = access};
  hx_vulkan.vkCmdPipelineBarrier(buffer, HX_VULKAN_STAGES, stages, 0, 1, &barrier, 0, NULL, 0,
                                 NULL);
}

static hexir_status end(hx_vulkan_commands *commands, hexir_error *error) {
  commands->state = HX_VULKAN_IDLE;
  return HX_VULKAN_CALL(commands->device, error, vkEndCommandBuffer, commands->buffer);
}

hexir_status hx_vulkan_end(hx_vulkan_commands *commands, hexir_error *error) {
  show_writes(commands->buffer, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
  return end(commands, error);
}

hexir_status hx_vulkan_submit(hx_vulkan_commands *commands, VkCommandBuffer replayed,
                              hexir_error *error) {
  hx_vulkan_device *device = commands->device;
  VkCommandBuffer buffers[] = {commands->buffer, replayed};
  uint32_t waits = commands->awaited.semaphore != NULL;
  uint32_t signals = commands->signalled.semaphore != NULL;
  VkTimelineSemaphoreSubmitInfo values = {.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                          .waitSemaphoreValueCount = waits,
                                          .pWaitSemaphoreValues = &commands->awaited.value,
                                          .signalSemaphoreValueCount = signals,
                                          .pSignalSemaphoreValues = &commands->signalled.value};
  VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                       .pNext = waits || signals ? &values : NULL,
                       .waitSemaphoreCount = waits,
                       .pWaitSemaphores = &commands->awaited.semaphore,
                       .pWaitDstStageMask = &(VkPipelineStageFlags){HX_VULKAN_STAGES},
                       .signalSemaphoreCount = signals,
                       .pSignalSemaphores = &commands->signalled.semaphore,
                       .commandBufferCount = replayed ? 2 : 1,
                       .pCommandBuffers = buffers};
  HX_TRY(replayed ? end(commands, error) : hx_vulkan_end(commands, error));
  HX_TRY(HX_VULKAN_CALL(device, error, vkResetFences, device->handle, 1, &commands->fence));
  pthread_mutex_lock(&device->mutex);
  hexir_status status = HX_VULKAN_CALL(device, error, vkQueueSubmit, vulkan_queue_of(commands), 1,
                                       &info, commands->fence);
  pthread_mutex_unlock(&device->mutex);
  if (status == HEXIR_OK) commands->state = HX_VULKAN_PENDING;
  return status;
}

hexir_status hx_vulkan_finish(hx_vulkan_commands *commands, hexir_error *error) {
  if (commands->state != HX_VULKAN_PENDING) return HEXIR_OK;
  hx_vulkan_device *device = commands->device;
  commands->state = HX_VULKAN_IDLE;
  hexir_status status = HX_VULKAN_CALL(device, error, vkWaitForFences, device->handle, 1,
                                       &commands->fence, true, UINT64_MAX);
  if (status == HEXIR_OK) return HEXIR_OK;
  /* The caller is about to reuse or free the commands' memory. */
  pthread_mutex_lock(&device->mutex);
  if (hx_vulkan.vkQueueWaitIdle(vulkan_queue_of(commands)) != VK_SUCCESS) device->is_lost = true;
  pthread_mutex_unlock(&device->mutex);
  return status;
}

void hx_vulkan_destroy_commands(hx_vulkan_commands *commands) {
  if (hx_vulkan_is_alive()) {
    VkDevice device = commands->device->handle;
    hx_vulkan_finish(commands, NULL);
    hx_vulkan.vkDestroyCommandPool(device, commands->pool, NULL);
    hx_vulkan.vkDestroyFence(device, commands->fence, NULL);
    for (size_t i = 0; i < pool_count(commands); i++)
      hx_vulkan.vkDestroyDescriptorPool(device, *pool_at(commands, i), NULL);
  }
  free(commands->descriptor_pools.data);
}

static hexir_status add_pool(hx_vulkan_commands *commands, hexir_error *error) {
  hx_vulkan_device *device = commands->device;
  VkDescriptorPoolSize sizes[] = {{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, DESCRIPTORS_IN_POOL},
                                  {VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, DESCRIPTORS_IN_POOL}};
  VkDescriptorPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                     .maxSets = DESCRIPTORS_IN_POOL / 2,
                                     .poolSizeCount = 2,
                                     .pPoolSizes = sizes};
  VkDescriptorPool pool = NULL;
  HX_TRY(HX_VULKAN_CREATE(device, error, vkCreateDescriptorPool, &info, &pool));
  hexir_status status = hx_vector_append(&commands->descriptor_pools, (const void *)&pool,
                                         sizeof(VkDescriptorPool), error);
  if (status != HEXIR_OK) hx_vulkan.vkDestroyDescriptorPool(device->handle, pool, NULL);
  return status;
}

/* A set has at least two bindings: the output and the fault flag. */
hexir_status hx_vulkan_new_set(hx_vulkan_commands *commands, VkDescriptorSetLayout layout,
                               uint32_t binding_count, VkDescriptorSet *set, hexir_error *error) {
  if (commands->descriptors_left < binding_count) {
    if (commands->pools_in_use == pool_count(commands)) HX_TRY(add_pool(commands, error));
    commands->pools_in_use++;
    commands->descriptors_left = DESCRIPTORS_IN_POOL;
  }
  commands->descriptors_left -= binding_count;
  VkDescriptorSetAllocateInfo info = {
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
      .descriptorPool = *pool_at(commands, commands->pools_in_use - 1),
      .descriptorSetCount = 1,
      .pSetLayouts = &layout};
  hx_vulkan_device *device = commands->device;
  return HX_VULKAN_CALL(device, error, vkAllocateDescriptorSets, device->handle, &info, set);
}

void hx_vulkan_barrier(VkCommandBuffer buffer) {
  show_writes(buffer, HX_VULKAN_STAGES, HX_VULKAN_READS | HX_VULKAN_WRITES);
}
