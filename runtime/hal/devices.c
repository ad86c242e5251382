#include "hal/devices.h"

#include <pthread.h>
#include <string.h>

#include "base/system.h"
#include "hal/memory.h"

enum { MAX_OPEN_DEVICES = 64, MAX_KEPT = 256, MAX_KEPT_BYTES = 256 << 20 };

typedef struct {
  hx_device *device; /* NULL in a free place. */
  size_t users;
  hx_queue *spare_queue;
  hx_memory *kept[MAX_KEPT]; /* The oldest first. */
  size_t kept_count, kept_bytes;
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

static open_device *place_of(const hx_device *device) {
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
  *found = place_of(NULL);
  if (!*found) return hx_fail(error, HEXIR_UNAVAILABLE, "too many devices are open");
  hx_device *device = NULL;
  HX_TRY(driver->open(index, &device, error));
  device->driver = driver;
  device->index = index;
  hx_write_device_name(device->name, driver, index);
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
  place_of(device)->users++;
  unlock();
}

static hx_memory *take_kept(open_device *owner, size_t index) {
  hx_memory *memory = owner->kept[index];
  owner->kept_bytes -= memory->extent.bytes;
  owner->kept_count--;
  for (size_t i = index; i < owner->kept_count; i++) owner->kept[i] = owner->kept[i + 1];
  return memory;
}

static void release_kept(open_device *owner) {
  while (owner->kept_count > 0) hx_release(take_kept(owner, owner->kept_count - 1));
}

void hx_device_release(hx_device *device) {
  if (!device) return;
  lock();
  open_device *owner = place_of(device);
  if (--owner->users == 0) {
    release_kept(owner);
    if (owner->spare_queue) device->driver->close_queue(owner->spare_queue);
    device->driver->close(device);
    *owner = (open_device){0};
  }
  unlock();
}

hexir_status hx_queue_open(hx_device *device, uint32_t threads, hx_queue **queue,
                           hexir_error *error) {
  lock();
  *queue = place_of(device)->spare_queue;
  place_of(device)->spare_queue = NULL;
  unlock();
  if (!*queue) HX_TRY(device->driver->open_queue(device, queue, error));
  (*queue)->device = device;
  (*queue)->threads = threads;
  hx_device_retain(device);
  return HEXIR_OK;
}

void hx_queue_close(hx_queue *queue, bool is_as_new) {
  hx_device *device = queue->device;
  lock();
  bool is_kept = is_as_new && !place_of(device)->spare_queue;
  if (is_kept) place_of(device)->spare_queue = queue;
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

hexir_status hx_allocate_reusing(hx_device *device, size_t bytes, hx_memory **memory,
                                 hexir_error *error) {
  hx_extent extent = {.bytes = size_class(bytes)};
  *memory = NULL;
  lock();
  open_device *owner = place_of(device);
  for (size_t i = owner->kept_count; i > 0 && !*memory; i--)
    if (owner->kept[i - 1]->extent.bytes == extent.bytes) *memory = take_kept(owner, i - 1);
  unlock();
  if (*memory) return HEXIR_OK;
  hexir_status status = hx_allocate(device, extent, memory, error);
  if (status != HEXIR_OUT_OF_MEMORY) return status;
  hx_release_kept(device);
  return hx_allocate(device, (hx_extent){.bytes = bytes}, memory, error);
}

void hx_keep_for_reuse(hx_memory *memory) {
  if (memory->extent.bytes > MAX_KEPT_BYTES) {
    hx_release(memory);
    return;
  }
  lock();
  open_device *owner = place_of(memory->device);
  while (owner->kept_count == MAX_KEPT || owner->kept_bytes + memory->extent.bytes > MAX_KEPT_BYTES)
    hx_release(take_kept(owner, 0));
  owner->kept[owner->kept_count++] = memory;
  owner->kept_bytes += memory->extent.bytes;
  unlock();
}

void hx_release_kept(hx_device *device) {
  lock();
  release_kept(place_of(device));
  unlock();
}

hexir_status hx_device_describe(hx_device *device, hexir_device_info *info, hexir_error *error) {
  *info = (hexir_device_info){0};
  memcpy(info->name, device->name, sizeof info->name);
  return device->driver->describe(device, info, error);
}
