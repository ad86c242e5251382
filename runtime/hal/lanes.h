/* One thread's work across devices: a lane on each, opened when it is first needed. */
#ifndef HX_HAL_LANES_H
#define HX_HAL_LANES_H

#include "hal/lane.h"

enum { HX_MAX_LANES = 40 };

typedef struct {
  hx_device *cpu; /* The owner sets these two and zeroes the rest. */
  uint32_t threads;
  hx_memory *relay; /* Host memory on the way from one GPU to another. */
  size_t count;
  hx_lane at[HX_MAX_LANES];
} hx_lanes;

hexir_status hx_lane_for(hx_lanes *lanes, hx_device *device, hx_lane **lane, hexir_error *error);

/* Queues a copy between spans of one size, wherever they are. */
hexir_status hx_lanes_copy(hx_lanes *lanes, hx_span to, hx_span from, hexir_error *error);

/* Starts what is gathered on every lane but `busy`, which may be NULL. */
hexir_status hx_lanes_flush(hx_lanes *lanes, const hx_lane *busy, hexir_error *error);

/* Waits for every lane, whatever fails. Returns `status` or, if that is OK, the first failure. */
hexir_status hx_lanes_finish(hx_lanes *lanes, hexir_status status, hexir_error *error);

/* After finishing. */
void hx_lanes_close(hx_lanes *lanes, bool only_copied);

#endif
