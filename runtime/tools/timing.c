#include "tools/timing.h"

#include "base/system.h"

static hexir_status time_kernel(void *timings, hexir_context *context, const hx_dispatch *dispatch,
                                hexir_error *error) {
  hx_queue *queue = NULL; /* Its earlier copies are not this kernel's time. */
  HX_TRY(hx_queues_get(&context->queues, dispatch->binding->device, &queue, error));
  HX_TRY(hx_queue_wait(queue, HX_WAIT_ALL, error));
  hx_timing timing = {
      .word = dispatch->word,
      .kernel = hx_text(context->file, context->file->kernels.at[dispatch->kernel].name),
      .nodes = dispatch->nodes,
      .device = dispatch->binding->device,
      .calls = 1,
      .flops = dispatch->launch.flops,
      .start = hx_nanoseconds(),
  };
  HX_TRY(hx_dispatch_start(context, dispatch, error));
  HX_TRY(hx_queue_wait(queue, HX_WAIT_ALL, error));
  timing.duration = hx_nanoseconds() - timing.start;
  return hx_vector_append(timings, &timing, sizeof timing, error);
}

hexir_status hx_time_kernels(hx_runner *runner, hx_vector *timings, hexir_error *error) {
  return hx_runner_run(runner, time_kernel, timings, error);
}
