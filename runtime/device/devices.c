#include "device/devices.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "hal/memory.h"

enum { MAX_INDEX = 999, MAX_OPEN_DEVICES = 64, MAX_CACHED = 256, SPARE_BYTES = 256 << 20 };

static const hx_driver *const drivers[] = {&hx_cpu_driver, &hx_cuda_driver, &hx_vulkan_driver};
enum { DRIVER_COUNT = sizeof drivers / sizeof *drivers };

hexir_status hx_parse_device(const char *text, hx_device_name *name, hexir_error *error) {
  size_t length = strcspn(text, ":");
  *name = (hx_device_name){NULL, -1};
  if (length == 3 && strncmp(text, "gpu", length) == 0) name->driver = &hx_cuda_driver;
  for (int i = 0; i < DRIVER_COUNT; i++)
    if (strlen(drivers[i]->name) == length && strncmp(text, drivers[i]->name, length) == 0)
      name->driver = drivers[i];
  const char *rest = text + length;
  if (*rest && isdigit((unsigned char)rest[1]) && name->driver != &hx_cpu_driver) {
    char *end = NULL;
    long index = strtol(rest + 1, &end, 10);
    name->index = (int)index;
    if (index <= MAX_INDEX) rest = end;
  }
  if (!name->driver || *rest)
    return hx_fail(error, HEXIR_BAD_ARGUMENT,
                   "unknown device '%s'; the devices are cpu, cuda[:N] and vulkan[:N]", text);
  return HEXIR_OK;
}

static void write_name(char name[static 16], const hx_driver *driver, int index) {
  snprintf(name, 16, driver->is_cpu ? "%s" : "%s:%d", driver->name, index);
}

typedef struct {
  hx_device *device; /* NULL in an unused entry. */
  size_t users;
  hx_queue *spare_queue;
  hx_memory *cached[MAX_CACHED]; /* Freed tensors' memory, the oldest first. */
  size_t cached_count, cached_bytes;
  size_t result_bytes; /* The most of each open queue. The cache holds these and SPARE_BYTES. */
} open_device;

static open_device open_devices[MAX_OPEN_DEVICES];
/* Recursive, since a driver may fork while it starts, and a fork takes the lock too. */
static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }
static void renew_lock(void) { mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP; }

/* A child must not inherit the lock from a thread that it does not have. */
__attribute__((constructor)) static void watch_for_fork(void) {
  pthread_atfork(lock, unlock, renew_lock);
}

static open_device *entry_of(const hx_device *device) {
  for (int i = 0; i < MAX_OPEN_DEVICES; i++)
    if (open_devices[i].device == device) return &open_devices[i];
  return NULL;
}

static hexir_status find_or_open(const hx_driver *driver, int index, open_device **found,
                                 hexir_error *error) {
  for (int i = 0; i < MAX_OPEN_DEVICES; i++) {
    const hx_device *device = open_devices[i].device;
    *found = &open_devices[i];
    if (device && device->driver == driver && device->index == index) return HEXIR_OK;
  }
  int count = 0;
  HX_TRY(driver->count(&count, error));
  if (index >= count)
    return hx_fail(error, HEXIR_UNAVAILABLE, "there is no %s:%d; the driver offers %d device%s",
                   driver->name, index, count, count == 1 ? "" : "s");
  *found = entry_of(NULL);
  if (!*found) return hx_fail(error, HEXIR_UNAVAILABLE, "too many devices are open");
  hx_device *device = NULL;
  HX_TRY(driver->open(index, &device, error));
  device->driver = driver;
  device->index = index;
  write_name(device->name, driver, index);
  (*found)->device = device;
  return HEXIR_OK;
}

hexir_status hx_device_acquire(hx_device_name name, hx_device **device, hexir_error *error) {
  lock();
  open_device *found = NULL;
  hexir_status status = find_or_open(name.driver, name.index < 0 ? 0 : name.index, &found, error);
  if (status == HEXIR_OK) {
    found->users++;
    *device = found->device;
  }
  unlock();
  return status;
}

void hx_device_retain(hx_device *device) {
  lock();
  entry_of(device)->users++;
  unlock();
}

static hx_memory *take_cached(open_device *owner, size_t index) {
  hx_memory *memory = owner->cached[index];
  owner->cached_bytes -= memory->extent.bytes;
  owner->cached_count--;
  for (size_t i = index; i < owner->cached_count; i++) owner->cached[i] = owner->cached[i + 1];
  return memory;
}

static void release_cached(open_device *owner) {
  while (owner->cached_count > 0) hx_release(take_cached(owner, owner->cached_count - 1));
}

static void trim_cache(open_device *owner) {
  while (owner->cached_count == MAX_CACHED ||
         owner->cached_bytes > owner->result_bytes + SPARE_BYTES)
    hx_release(take_cached(owner, 0));
}

void hx_device_release(hx_device *device) {
  if (!device) return;
  lock();
  open_device *owner = entry_of(device);
  if (--owner->users == 0) {
    release_cached(owner);
    if (owner->spare_queue) device->driver->close_queue(owner->spare_queue);
    device->driver->close(device);
    *owner = (open_device){0};
  }
  unlock();
}

hexir_status hx_queue_open(hx_device *device, uint32_t threads, hx_queue **queue,
                           hexir_error *error) {
  lock();
  *queue = entry_of(device)->spare_queue;
  entry_of(device)->spare_queue = NULL;
  unlock();
  if (!*queue) HX_TRY(device->driver->open_queue(device, queue, error));
  **queue = (hx_queue){.device = device, .threads = threads};
  hx_device_retain(device);
  return HEXIR_OK;
}

void hx_queue_close(hx_queue *queue, bool is_reusable) {
  hx_device *device = queue->device;
  lock();
  entry_of(device)->result_bytes -= queue->most_result_bytes;
  trim_cache(entry_of(device));
  bool is_kept = is_reusable && !entry_of(device)->spare_queue;
  if (is_kept) entry_of(device)->spare_queue = queue;
  unlock();
  if (!is_kept) device->driver->close_queue(queue);
  hx_device_release(device);
}

/* Rounds up by at most an eighth, so that a tensor that grows a little each run fits again. */
static size_t size_class(size_t bytes) {
  size_t step = HX_GPU_ALIGNMENT;
  while (step <= bytes / 16) step *= 2;
  return hx_round_up(bytes ? bytes : 1, step);
}

hexir_status hx_allocate_cached(hx_device *device, hx_queue *queue, size_t bytes,
                                hx_memory **memory, hexir_error *error) {
  hx_extent extent = {.bytes = size_class(bytes)};
  *memory = NULL;
  lock();
  open_device *owner = entry_of(device);
  if (queue) queue->result_bytes += extent.bytes;
  if (queue && queue->result_bytes > queue->most_result_bytes) {
    owner->result_bytes += queue->result_bytes - queue->most_result_bytes;
    queue->most_result_bytes = queue->result_bytes;
  }
  for (size_t i = owner->cached_count; i > 0 && !*memory; i--)
    if (owner->cached[i - 1]->extent.bytes == extent.bytes) *memory = take_cached(owner, i - 1);
  unlock();
  if (*memory) return HEXIR_OK;
  hexir_status status = hx_allocate(device, extent, memory, error);
  if (status != HEXIR_OUT_OF_MEMORY) return status;
  hx_release_cached(device);
  return hx_allocate(device, (hx_extent){.bytes = bytes}, memory, error);
}

void hx_cache_memory(hx_memory *memory) {
  lock();
  open_device *owner = entry_of(memory->device);
  bool fits = memory->extent.bytes <= owner->result_bytes + SPARE_BYTES;
  if (fits) {
    owner->cached[owner->cached_count++] = memory;
    owner->cached_bytes += memory->extent.bytes;
    trim_cache(owner);
  }
  unlock();
  if (!fits) hx_release(memory);
}

void hx_release_cached(hx_device *device) {
  lock();
  release_cached(entry_of(device));
  unlock();
}

hexir_status hx_device_describe(hx_device *device, hexir_device_info *info, hexir_error *error) {
  *info = (hexir_device_info){0};
  memcpy(info->name, device->name, sizeof info->name);
  return device->driver->describe(device, info, error);
}

static hexir_device_info describe_by_name(const hx_driver *driver, int index) {
  hexir_device_info info = {0};
  hexir_error error;
  hx_device *device = NULL;
  write_name(info.name, driver, index);
  if (hx_device_acquire((hx_device_name){driver, index}, &device, &error) != HEXIR_OK ||
      hx_device_describe(device, &info, &error) != HEXIR_OK)
    hx_append(info.problem, sizeof info.problem, "%s", error.message);
  hx_device_release(device);
  return info;
}

size_t hexir_list_devices(hexir_device_info *devices, size_t capacity) {
  size_t listed = 0;
  for (int i = 0; i < DRIVER_COUNT; i++) {
    hexir_error error = {"the driver offers no device"};
    int count = 0;
    if (drivers[i]->count(&count, &error) != HEXIR_OK) count = 0;
    for (int index = 0; index < count; index++, listed++)
      if (listed < capacity) devices[listed] = describe_by_name(drivers[i], index);
    if (count > 0 || listed++ >= capacity) continue;
    hexir_device_info *absent = &devices[listed - 1];
    *absent = (hexir_device_info){0};
    hx_append(absent->name, sizeof absent->name, "%s", drivers[i]->name);
    hx_append(absent->problem, sizeof absent->problem, "%s", error.message);
  }
  return listed;
}

hexir_status hx_allocate_evicting(hx_device *device, hx_extent extent, hx_memory **memory,
                                  hexir_error *error) {
  hexir_status status = hx_allocate(device, extent, memory, error);
  if (status != HEXIR_OUT_OF_MEMORY) return status;
  hx_release_cached(device);
  return hx_allocate(device, extent, memory, error);
}
