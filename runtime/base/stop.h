/* How a run learns that it should stop early. */
#ifndef HX_BASE_STOP_H
#define HX_BASE_STOP_H

#include <stdatomic.h>

#include "base/error.h"

typedef struct {
  atomic_bool is_requested; /* Any thread sets it. The running thread clears it, once it is idle. */
  hexir_poll *poll;
  void *poll_user;
  int64_t poll_interval, next_poll; /* In nanoseconds. */
} hx_stop;

/* Counts the time to the next poll from now. */
void hx_stop_schedule_poll(hx_stop *stop);

/* Polls if that is due, and says whether to stop. Only for the thread that called hexir_run. */
bool hx_stop_check(hx_stop *stop);

#define hx_cancelled(error) hx_fail((error), HEXIR_CANCELLED, "the run was cancelled")

#endif
