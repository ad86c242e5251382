/* One thread's work across devices: a queue on each, opened when it is first needed, and a second
 * on a GPU that streams weights.
 *
 * Launches are collected and submitted to the driver in batches. */
#ifndef HX_DEVICE_QUEUES_H
#define HX_DEVICE_QUEUES_H

#include "hal/hal.h"

enum { HX_MAX_QUEUES = 72 };

typedef struct {
  hx_device *cpu; /* The owner sets these two and zeroes the rest. */
  uint32_t threads;
  hx_memory *staging; /* Host memory on the way from one GPU to another. */
  size_t count;
  hx_queue *at[HX_MAX_QUEUES];
} hx_queues;

/* Adds a launch to the queue's batch. */
hexir_status hx_queue_enqueue(hx_queue *queue, const hx_launch *launch, uint32_t buffer_count,
                              uint32_t size_count, hexir_error *error);

/* Submits the batch, and waits if there is anything to wait for, even if submitting fails. */
hexir_status hx_queue_wait(hx_queue *queue, hx_wait what, hexir_error *error);

hexir_status hx_queues_get(hx_queues *queues, hx_device *device, hx_queue **queue,
                           hexir_error *error);
hexir_status hx_queues_wait_downloads(hx_queues *queues, hx_device *device, hexir_error *error);
hexir_status hx_queues_wait_all(hx_queues *queues, hexir_error *error);

/* Queues a copy between spans of one size, wherever they are. */
hexir_status hx_queues_copy(hx_queues *queues, hx_span to, hx_span from, hexir_error *error);

/* The same, where `from` stays as it is until the queues are finished. */
hexir_status hx_queues_copy_lasting(hx_queues *queues, hx_span to, hx_span from,
                                    hexir_error *error);

/* Queues an upload on the second queue of its GPU. `from` stays as it is until that is finished. */
hexir_status hx_queues_stream(hx_queues *queues, hx_span to, const void *from, hexir_error *error);

typedef enum { HX_FIRST_QUEUE, HX_SECOND_QUEUE } hx_which_queue;

/* Later work on one of a GPU's queues waits for what the other has so far. The host does not. */
hexir_status hx_queues_order(hx_queues *queues, hx_device *gpu, hx_which_queue waiting,
                             hexir_error *error);

/* Submits the batch of every queue but `except`, which may be NULL. */
hexir_status hx_queues_flush(hx_queues *queues, const hx_queue *except, hexir_error *error);

/* Waits for every queue, whatever fails, and checks its fault flag. Returns `status` or, if that is
 * OK, the first failure. */
hexir_status hx_queues_finish(hx_queues *queues, hexir_status status, hexir_error *error);

/* After finishing. Queues that have only copied, on the default stream, are kept for reuse. */
void hx_queues_close(hx_queues *queues, bool only_copied);

#endif
