/* The batches of launches that a queue has submitted in earlier runs. One that comes again at the
 * same point of a run is recorded, as a CUDA graph or a Vulkan command buffer, and replayed. */
#ifndef HX_DEVICE_HISTORY_H
#define HX_DEVICE_HISTORY_H

#include "hal/hal.h"

/* Notes the queue's next batch. Gives a recording that does just what it does, or else NULL. */
hexir_status hx_history_find(hx_queue *queue, const hx_launch *launches, size_t count,
                             hx_recording **recording, hexir_error *error);

/* For these the queue must be idle. */
void hx_history_discard_stale(hx_queue *queue);
void hx_history_free(hx_queue *queue);

#endif
