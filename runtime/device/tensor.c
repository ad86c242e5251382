#include "device/tensor.h"

#include <stdatomic.h>

#include "base/dtype.h"
#include "device/devices.h"
#include "device/queues.h"
#include "hal/memory.h"

static void attach(hexir_tensor *tensor, hx_memory *memory, bool is_reusable) {
  memory->is_reusable = is_reusable;
  atomic_store(&memory->users, 1);
  hx_device_retain(memory->device);
  tensor->buffer = memory;
  tensor->data = hx_is_cpu(memory->device) ? hx_host_pointer(hx_whole(memory)) : NULL;
}

hexir_status hx_tensor_allocate(hexir_tensor *tensor, hx_device *device, hx_queue *queue,
                                size_t bytes, hexir_error *error) {
  hx_memory *memory = NULL;
  HX_TRY(hx_allocate_cached(device, queue, bytes, &memory, error));
  hexir_status status = memory->lent_to ? device->driver->reclaim(memory, queue, error) : HEXIR_OK;
  if (status == HEXIR_OK)
    attach(tensor, memory, true);
  else
    hx_cache_memory(memory);
  return status;
}

void hx_tensor_lend(const hexir_tensor *tensor, hexir_stream stream) {
  if (!tensor->buffer || !tensor->buffer->device->driver->reclaim) return;
  hexir_stream earlier = 0;
  if (!atomic_compare_exchange_strong(&tensor->buffer->lent_to, &earlier, stream) &&
      earlier != stream)
    tensor->buffer->lent_to = HEXIR_STREAM_DEFAULT;
}

void hx_buffer_retain(hx_memory *buffer) { atomic_fetch_add(&buffer->users, 1); }

void hx_buffer_release(hx_memory *buffer) {
  if (!buffer || atomic_fetch_sub(&buffer->users, 1) > 1) return;
  hx_device *device = buffer->device;
  if (buffer->is_reusable)
    hx_cache_memory(buffer);
  else
    hx_release(buffer);
  hx_device_release(device);
}

hexir_status hx_tensor_span(const hexir_tensor *tensor, hx_device *cpu, hx_memory *borrowed,
                            hx_span *span, hexir_error *error) {
  size_t bytes = 0;
  HX_TRY(hx_tensor_bytes(tensor, &bytes, error));
  if (tensor->buffer) {
    *span = (hx_span){tensor->buffer, 0, bytes};
    hx_extent extent = span->memory->extent;
    if (extent.width ? bytes != extent.bytes : bytes > extent.bytes)
      return hx_fail(error, HEXIR_BAD_ARGUMENT, "%s does not fit its buffer",
                     hx_describe_tensor(tensor).text);
    return HEXIR_OK;
  }
  if (bytes > 0 && !tensor->data) return hx_fail(error, HEXIR_BAD_ARGUMENT, "it has no data");
  if (bytes > 0 && (uintptr_t)tensor->data % hx_dtypes[tensor->dtype].size != 0)
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "its data is not aligned for %s",
                   hx_dtypes[tensor->dtype].name);
  *borrowed = hx_borrow(cpu, tensor->data, bytes);
  *span = hx_whole(borrowed);
  return HEXIR_OK;
}

static hexir_status acquire_named(const char *text, hx_device **device, hexir_error *error) {
  hx_device_name name;
  HX_TRY(hx_parse_device(text ? text : "cpu", &name, error));
  return hx_device_acquire(name, device, error);
}

static hexir_status allocate_texture(hexir_tensor *tensor, hx_device *device, hexir_error *error) {
  if (tensor->rank < 2 || tensor->shape[tensor->rank - 1] != 4 || hx_element_count(tensor) == 0)
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "a texture is [height..., width, 4], and not %s",
                   hx_describe_tensor(tensor).text);
  int64_t width = tensor->shape[tensor->rank - 2];
  int64_t height = (int64_t)hx_element_count(tensor) / width / 4;
  hx_extent extent;
  hx_memory *memory = NULL;
  HX_TRY(hx_texture_extent(width, height, tensor->dtype, &extent, error));
  HX_TRY(hx_allocate(device, extent, &memory, error));
  attach(tensor, memory, false);
  return HEXIR_OK;
}

hexir_status hexir_tensor_allocate(hexir_tensor *tensor, const char *device, hexir_storage storage,
                                   hexir_error *error) {
  HX_ENSURE_ERROR(error);
  if (storage != HEXIR_STORAGE_BUFFER && storage != HEXIR_STORAGE_TEXTURE2D)
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "%d is no kind of storage", storage);
  size_t bytes = 0;
  hx_device *owner = NULL;
  HX_TRY(hx_tensor_bytes(tensor, &bytes, error));
  HX_TRY(acquire_named(device, &owner, error));
  hexir_status status = storage == HEXIR_STORAGE_TEXTURE2D
                            ? allocate_texture(tensor, owner, error)
                            : hx_tensor_allocate(tensor, owner, NULL, bytes, error);
  hx_device_release(owner);
  return status;
}

hexir_status hexir_tensor_wrap(hexir_tensor *tensor, const char *device, uint64_t address,
                               hexir_error *error) {
  HX_ENSURE_ERROR(error);
  size_t bytes = 0;
  hx_device *owner = NULL;
  hx_memory *memory = NULL;
  HX_TRY(hx_tensor_bytes(tensor, &bytes, error));
  HX_TRY(acquire_named(device, &owner, error));
  hexir_status status = hx_wrap(owner, address, bytes, &memory, error);
  if (status == HEXIR_OK) attach(tensor, memory, false);
  hx_device_release(owner);
  return status;
}

static hexir_status start_copy(hx_queues *queues, const hexir_tensor *to, const hexir_tensor *from,
                               hexir_error *error) {
  hx_memory borrowed[2];
  hx_span target;
  hx_span source;
  HX_TRY(hx_tensor_span(to, queues->cpu, &borrowed[0], &target, error));
  HX_TRY(hx_tensor_span(from, queues->cpu, &borrowed[1], &source, error));
  if (to->dtype != from->dtype || to->rank != from->rank ||
      memcmp(to->shape, from->shape, to->rank * sizeof *to->shape) != 0)
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "cannot copy %s into %s",
                   hx_describe_tensor(from).text, hx_describe_tensor(to).text);
  return hx_queues_copy(queues, target, source, error);
}

hexir_status hexir_tensor_copy(const hexir_tensor *to, const hexir_tensor *from,
                               hexir_error *error) {
  HX_ENSURE_ERROR(error);
  hx_queues queues = {.threads = 1};
  HX_TRY(acquire_named("cpu", &queues.cpu, error));
  hexir_status status = hx_queues_finish(&queues, start_copy(&queues, to, from, error), error);
  hx_queues_close(&queues, status == HEXIR_OK);
  hx_device_release(queues.cpu);
  return status;
}

const char *hexir_tensor_device(const hexir_tensor *tensor) {
  return tensor->buffer ? tensor->buffer->device->name : "cpu";
}

uint64_t hexir_tensor_address(const hexir_tensor *tensor) {
  return tensor->buffer ? tensor->buffer->address : (uintptr_t)tensor->data;
}

void hexir_tensor_release(hexir_tensor *tensor) {
  if (!tensor) return;
  hx_buffer_release(tensor->buffer);
  *tensor = (hexir_tensor){0};
}
