#include "tools/timing.h"

#include "vm/timing.h"

static hexir_status time_kernel(void *timings, hexir_context *context, const hx_dispatch *dispatch,
                                hexir_error *error) {
  hx_timing timing = {
      .word = dispatch->word,
      .kernel = hx_text(context->file, context->file->kernels.at[dispatch->kernel].name),
      .nodes = dispatch->nodes,
      .device = dispatch->binding->device,
      .calls = 1,
      .flops = dispatch->launch.flops,
  };
  HX_TRY(hx_dispatch_timed(context, dispatch, &timing.start, &timing.duration, error));
  return hx_vector_append(timings, &timing, sizeof timing, error);
}

hexir_status hx_time_kernels(hx_runner *runner, hx_vector *timings, hexir_error *error) {
  return hx_runner_run(runner, time_kernel, timings, error);
}
