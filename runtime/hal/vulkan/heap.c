#include "hal/vulkan/heap.h"

#include <stdlib.h>

#include "base/system.h"
#include "hal/memory.h"

enum { BLOCK_BYTES = 16 << 20 };

struct hx_vulkan_block {
  hx_vulkan_block *next;
  hx_vulkan_slice *slices; /* By offset. The last to go frees the block. */
  hx_vulkan_pool pool;
  uint32_t type;
  VkDeviceMemory memory;
  VkDeviceSize size;
  void *mapped;
};

/* Drivers list the better type first. Vulkan promises one with the last choice of flags. */
static uint32_t choose_type(const hx_vulkan_device *device, hx_vulkan_pool pool, uint32_t allowed) {
  enum { MAPPED = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT };
  const uint32_t for_host[] = {MAPPED | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, MAPPED};
  const uint32_t for_device[] = {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0};
  const uint32_t *choices = pool == HX_VULKAN_STAGING ? for_host : for_device;
  for (const uint32_t *flags = choices; flags < choices + 2; flags++)
    for (uint32_t type = 0; type < device->memory.memoryTypeCount; type++)
      if (allowed >> type & 1 &&
          (device->memory.memoryTypes[type].propertyFlags & *flags) == *flags)
        return type;
  return 0;
}

/* Takes the first gap that is large enough. */
static bool cut(hx_vulkan_block *block, const VkMemoryRequirements *needs, hx_vulkan_slice *slice) {
  VkDeviceSize offset = 0;
  hx_vulkan_slice **link = &block->slices;
  for (; *link && offset + needs->size > (*link)->offset; link = &(*link)->next)
    offset = hx_round_up((*link)->offset + (*link)->size, needs->alignment);
  if (offset + needs->size > block->size) return false;
  uint8_t *mapped = block->mapped ? (uint8_t *)block->mapped + offset : NULL;
  *slice = (hx_vulkan_slice){block, *link, block->memory, offset, needs->size, mapped};
  *link = slice;
  return true;
}

static uint32_t heap_of(const hx_vulkan_device *device, hx_vulkan_pool pool) {
  return device->memory.memoryTypes[choose_type(device, pool, UINT32_MAX)].heapIndex;
}

static hexir_status out_of_memory(const hx_vulkan_device *device, hx_vulkan_pool pool,
                                  uint64_t bytes, hexir_error *error) {
  return hx_fail(error, HEXIR_OUT_OF_MEMORY,
                 "%s is out of memory: it needs %s more, and has %s in all. Use a smaller batch, "
                 "or place fewer ops on it",
                 device->base.name, hx_describe_bytes(bytes).text,
                 hx_describe_bytes(device->memory.memoryHeaps[heap_of(device, pool)].size).text);
}

hexir_status hx_vulkan_require_heap(const hx_vulkan_device *device, hx_vulkan_pool pool,
                                    uint64_t bytes, hexir_error *error) {
  if (bytes > device->memory.memoryHeaps[heap_of(device, pool)].size)
    return out_of_memory(device, pool, bytes, error);
  if (bytes <= device->base.largest_allocation) return HEXIR_OK;
  return hx_fail(error, HEXIR_OUT_OF_MEMORY,
                 "%s is out of memory: it needs %s in one piece, and allows %s. Use a smaller "
                 "batch, or place fewer ops on it",
                 device->base.name, hx_describe_bytes(bytes).text,
                 hx_describe_bytes(device->base.largest_allocation).text);
}

static hexir_status reserve(hx_vulkan_device *device, hx_vulkan_block *block, VkDeviceSize size,
                            hexir_error *error) {
  VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                               .allocationSize = size,
                               .memoryTypeIndex = block->type};
  hexir_status status = HX_VULKAN_CREATE(device, error, vkAllocateMemory, &info, &block->memory);
  if (status == HEXIR_OUT_OF_MEMORY) return out_of_memory(device, block->pool, size, error);
  block->size = size;
  if (status != HEXIR_OK || block->pool != HX_VULKAN_STAGING) return status;
  status = HX_VULKAN_CALL(device, error, vkMapMemory, device->handle, block->memory, 0, size, 0,
                          &block->mapped);
  if (status != HEXIR_OK) hx_vulkan.vkFreeMemory(device->handle, block->memory, NULL);
  return status;
}

static hexir_status find_room(hx_vulkan_device *device, hx_vulkan_pool pool,
                              const VkMemoryRequirements *needs, hx_vulkan_slice *slice,
                              hexir_error *error) {
  uint32_t type = choose_type(device, pool, needs->memoryTypeBits);
  for (hx_vulkan_block *block = device->blocks; block; block = block->next)
    if (block->pool == pool && block->type == type && cut(block, needs, slice)) return HEXIR_OK;

  hx_vulkan_block *block = malloc(sizeof *block);
  if (!block) return hx_out_of_memory(error);
  *block = (hx_vulkan_block){.next = device->blocks, .pool = pool, .type = type};
  hexir_status status = HEXIR_OUT_OF_MEMORY;
  if (needs->size <= BLOCK_BYTES / 2) status = reserve(device, block, BLOCK_BYTES, error);
  if (status == HEXIR_OUT_OF_MEMORY) status = reserve(device, block, needs->size, error);
  if (status != HEXIR_OK) {
    free(block);
    return status;
  }
  device->blocks = block;
  cut(block, needs, slice);
  return HEXIR_OK;
}

hexir_status hx_vulkan_take_slice(hx_vulkan_device *device, hx_vulkan_pool pool,
                                  const VkMemoryRequirements *needs, hx_vulkan_slice *slice,
                                  hexir_error *error) {
  pthread_mutex_lock(&device->mutex);
  hexir_status status = find_room(device, pool, needs, slice, error);
  pthread_mutex_unlock(&device->mutex);
  return status;
}

static void free_block(hx_vulkan_device *device, hx_vulkan_block *block) {
  hx_vulkan_block **link = &device->blocks;
  while (*link != block) link = &(*link)->next;
  *link = block->next;
  hx_vulkan.vkFreeMemory(device->handle, block->memory, NULL);
  free(block);
}

void hx_vulkan_return_slice(hx_vulkan_device *device, hx_vulkan_slice *slice) {
  hx_vulkan_block *block = slice->block;
  if (!block) return;
  pthread_mutex_lock(&device->mutex);
  hx_vulkan_slice **link = &block->slices;
  while (*link != slice) link = &(*link)->next;
  *link = slice->next;
  if (!block->slices) free_block(device, block);
  pthread_mutex_unlock(&device->mutex);
}

static uint64_t bytes_held(hx_vulkan_device *device, uint32_t heap) {
  uint64_t held = 0;
  pthread_mutex_lock(&device->mutex);
  for (const hx_vulkan_block *block = device->blocks; block; block = block->next)
    if (device->memory.memoryTypes[block->type].heapIndex == heap) held += block->size;
  pthread_mutex_unlock(&device->mutex);
  return held;
}

void hx_vulkan_measure_heap(hx_vulkan_device *device, uint64_t *total_bytes, uint64_t *free_bytes) {
  uint32_t heap = heap_of(device, HX_VULKAN_BUFFERS);
  *total_bytes = device->memory.memoryHeaps[heap].size;
  uint64_t allowed = *total_bytes, used = bytes_held(device, heap);
  if (device->features.has_memory_budget) {
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 about = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, .pNext = &budget};
    hx_vulkan.vkGetPhysicalDeviceMemoryProperties2(device->physical, &about);
    allowed = budget.heapBudget[heap];
    /* Some drivers count an allocation only from its first use. */
    if (budget.heapUsage[heap] > used) used = budget.heapUsage[heap];
  }
  *free_bytes = used < allowed ? allowed - used : 0;
}
