/* The devices that this process has open. Modules, contexts and tensors share them. */
#ifndef HX_HAL_DEVICES_H
#define HX_HAL_DEVICES_H

#include "hal/drivers.h"

/* A device closes when each acquire and retain has had its release. */
hexir_status hx_device_acquire(hx_device_name name, hx_device **device, hexir_error *error);
void hx_device_retain(hx_device *device);
void hx_device_release(hx_device *device);

hexir_status hx_device_describe(hx_device *device, hexir_device_info *info, hexir_error *error);

/* Opening a queue can be slow, so a device keeps one that is idle and as good as new. */
hexir_status hx_queue_open(hx_device *device, uint32_t threads, hx_queue **queue,
                           hexir_error *error);
void hx_queue_close(hx_queue *queue, bool is_as_new);

/* Memory for tensors comes and goes with every run, so a device keeps some of it for reuse. */
hexir_status hx_allocate_reusing(hx_device *device, size_t bytes, hx_memory **memory,
                                 hexir_error *error);
void hx_keep_for_reuse(hx_memory *memory);
void hx_release_kept(hx_device *device);

#endif
