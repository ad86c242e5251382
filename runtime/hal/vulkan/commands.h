/* A command buffer, with the descriptor sets that it binds and a fence for its end. */
#ifndef HX_HAL_VULKAN_COMMANDS_H
#define HX_HAL_VULKAN_COMMANDS_H

#include "base/vector.h"
#include "hal/vulkan/device.h"

enum {
  HX_VULKAN_MAX_BINDINGS = 256,
  HX_VULKAN_STAGES = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
  HX_VULKAN_READS = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT,
  HX_VULKAN_WRITES = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT,
};

/* A value of a timeline semaphore. */
typedef struct {
  VkSemaphore semaphore; /* NULL for none. */
  uint64_t value;
} hx_vulkan_point;

/* Set `device` and zero the rest. What is created on first use is kept for the next. */
typedef struct {
  hx_vulkan_device *device;
  bool is_second;                     /* Which of its queues they go to. */
  hx_vulkan_point awaited, signalled; /* Set while recording: around the next submission. */
  VkCommandPool pool;
  VkCommandBuffer buffer;
  VkFence fence;
  hx_vector descriptor_pools;
  size_t pools_in_use;
  uint32_t descriptors_left; /* In the last pool that is in use. */
  enum { HX_VULKAN_IDLE, HX_VULKAN_RECORDING, HX_VULKAN_PENDING } state;
} hx_vulkan_commands;

/* Idle to recording. What was recorded before is dropped. */
hexir_status hx_vulkan_begin(hx_vulkan_commands *commands, VkCommandBufferUsageFlags usage,
                             hexir_error *error);

/* Recording to idle, after which `buffer` can be passed to hx_vulkan_submit as `replayed`. */
hexir_status hx_vulkan_end(hx_vulkan_commands *commands, hexir_error *error);

/* Recording to pending, or on a failure to idle. `replayed`, unless NULL, runs next. */
hexir_status hx_vulkan_submit(hx_vulkan_commands *commands, VkCommandBuffer replayed,
                              hexir_error *error);

/* Waits, if they are pending, and the host then sees all that they wrote. Even after a failure they
 * are no longer pending. */
hexir_status hx_vulkan_finish(hx_vulkan_commands *commands, hexir_error *error);
void hx_vulkan_destroy_commands(hx_vulkan_commands *commands);

/* A set that lasts until the next begin. */
hexir_status hx_vulkan_new_set(hx_vulkan_commands *commands, VkDescriptorSetLayout layout,
                               uint32_t binding_count, VkDescriptorSet *set, hexir_error *error);

/* Later commands see all that the earlier ones wrote. */
void hx_vulkan_barrier(VkCommandBuffer buffer);

#endif
