#include "base/stop.h"

#include <time.h>

/* Accurate to a few milliseconds, and cheap enough to read between any two pieces of work. */
static int64_t coarse_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

void hx_stop_schedule_poll(hx_stop *stop) {
  if (stop->poll) stop->next_poll = coarse_nanoseconds() + stop->poll_interval;
}

bool hx_stop_check(hx_stop *stop) {
  if (stop->poll && !stop->is_requested && coarse_nanoseconds() >= stop->next_poll) {
    stop->poll(stop->poll_user);
    hx_stop_schedule_poll(stop);
  }
  return stop->is_requested;
}
