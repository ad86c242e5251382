/* The drivers, and the devices that this process has open. Modules, contexts and tensors share
 * them. */
#ifndef HX_DEVICE_DEVICES_H
#define HX_DEVICE_DEVICES_H

#include "hal/hal.h"

extern const hx_driver hx_cpu_driver, hx_cuda_driver, hx_vulkan_driver;

typedef struct {
  const hx_driver *driver;
  int index; /* -1 if the name has no number. */
} hx_device_name;

/* Reads "cpu", "cuda", "vulkan:1" and so on. "gpu" is "cuda". */
hexir_status hx_parse_device(const char *text, hx_device_name *name, hexir_error *error);

/* A device closes when each acquire and retain has had its release. */
hexir_status hx_device_acquire(hx_device_name name, hx_device **device, hexir_error *error);
void hx_device_retain(hx_device *device);
void hx_device_release(hx_device *device);

hexir_status hx_device_describe(hx_device *device, hexir_device_info *info, hexir_error *error);

/* Opening a queue can be slow, so a device keeps one that is closed as reusable: an idle one that
 * has done nothing but copy, on the default stream. */
hexir_status hx_queue_open(hx_device *device, uint32_t threads, hx_queue **queue,
                           hexir_error *error);
void hx_queue_close(hx_queue *queue, bool is_reusable);

/* Memory for tensors comes and goes with every run, so a device caches some of it. For a
 * result of `queue`, which may be NULL, the cache grows until the queue is closed. */
hexir_status hx_allocate_cached(hx_device *device, hx_queue *queue, size_t bytes,
                                hx_memory **memory, hexir_error *error);
void hx_cache_memory(hx_memory *memory);
void hx_release_cached(hx_device *device);

/* Like hx_allocate, but gives up the device's cached memory before it fails. */
hexir_status hx_allocate_evicting(hx_device *device, hx_extent extent, hx_memory **memory,
                                  hexir_error *error);

#endif
