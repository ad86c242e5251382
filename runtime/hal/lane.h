/* A lane is a queue that gathers launches into runs, and replays the runs that repeat. */
#ifndef HX_HAL_LANE_H
#define HX_HAL_LANE_H

#include "base/vector.h"
#include "hal/hal.h"

typedef struct {
  hx_queue *queue;
  bool is_busy, has_downloads, has_launched; /* Since the last wait that covers each. */
  hx_vector launches, buffers, sizes;        /* The run being gathered. */
  hx_vector key;                             /* All that a recording of that run depends on. */
  hx_vector history;                         /* The runs of the last call, in order. */
  size_t runs_started;                       /* In this call. */
} hx_lane;

hexir_status hx_lane_open(hx_lane *lane, hx_device *device, uint32_t threads, hexir_error *error);

/* It must be idle. If it has only copied, and on the default stream, its queue can serve again. */
void hx_lane_close(hx_lane *lane, bool only_copied);

hexir_status hx_lane_gather(hx_lane *lane, const hx_launch *launch, uint32_t buffer_count,
                            uint32_t size_count, hexir_error *error);

/* Starts what has been gathered. */
hexir_status hx_lane_flush(hx_lane *lane, hexir_error *error);

/* Flushes, and waits if there is anything to wait for. It waits even if the flush fails. */
hexir_status hx_lane_wait(hx_lane *lane, hx_wait what, hexir_error *error);

#endif
