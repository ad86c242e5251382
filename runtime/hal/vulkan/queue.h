/* A queue, as a ring of command buffers: one is recorded while the others run. */
#ifndef HX_HAL_VULKAN_QUEUE_H
#define HX_HAL_VULKAN_QUEUE_H

#include "hal/hal.h"

hexir_status hx_vulkan_open_queue(hx_device *base, hx_queue **opened, hexir_error *error);
void hx_vulkan_close_queue(hx_queue *base);
hexir_status hx_vulkan_upload(hx_queue *base, hx_span to, const void *from, hexir_error *error);
hexir_status hx_vulkan_download(hx_queue *base, void *to, hx_span from, hexir_error *error);
hexir_status hx_vulkan_copy(hx_queue *base, hx_span to, hx_span from, hexir_error *error);
hexir_status hx_vulkan_launch(hx_queue *base, const hx_launch *launches, size_t count,
                              hexir_error *error);
hexir_status hx_vulkan_wait(hx_queue *base, hx_wait what, hexir_error *error);
hexir_status hx_vulkan_take_fault(hx_queue *base, bool *faulted, hexir_error *error);
hexir_status hx_vulkan_record(hx_queue *base, const hx_launch *launches, size_t count,
                              hx_recording **recording, hexir_error *error);
hexir_status hx_vulkan_replay(hx_queue *base, hx_recording *recording, hexir_error *error);
void hx_vulkan_discard(hx_queue *base, hx_recording *recording);

#endif
