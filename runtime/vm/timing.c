#include "vm/timing.h"

#include "base/system.h"
#include "hal/memory.h"

hexir_status hx_dispatch_timed(hexir_context *context, const hx_dispatch *dispatch, int64_t *start,
                               int64_t *duration, hexir_error *error) {
  hx_queue *queue = NULL; /* Its earlier copies are not this kernel's time. */
  HX_TRY(hx_queues_get(&context->queues, dispatch->binding->device, &queue, error));
  HX_TRY(hx_queue_wait(queue, HX_WAIT_ALL, error));
  *start = hx_nanoseconds();
  HX_TRY(hx_dispatch_start(context, dispatch, error));
  HX_TRY(hx_queue_wait(queue, HX_WAIT_ALL, error));
  *duration = hx_nanoseconds() - *start;
  return HEXIR_OK;
}

static hexir_status add_to_total(void *user, hexir_context *context, const hx_dispatch *dispatch,
                                 hexir_error *error) {
  int64_t (*totals)[2] = user;
  int64_t start = 0;
  int64_t duration = 0;
  HX_TRY(hx_dispatch_timed(context, dispatch, &start, &duration, error));
  totals[dispatch->kernel][!hx_is_cpu(dispatch->binding->device)] += duration;
  return HEXIR_OK;
}

void hx_context_time_kernels(hexir_context *context, int64_t (*totals)[2]) {
  context->observer = totals ? add_to_total : NULL;
  context->observer_user = totals;
}
