#include "tools/timing.h"

#include "base/system.h"
#include "vm/timing.h"

const char hx_streaming[] = "streamed weights";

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

static hexir_status time_upload(void *timings, hexir_context *context, const hx_upload *upload,
                                hexir_error *error) {
  HX_TRY(hx_queues_wait_all(&context->queues, error));
  hx_timing timing = {
      .word = upload->word,
      .kernel = hx_streaming,
      .nodes = "",
      .device = upload->to.memory->device,
      .calls = 1,
      .weight = upload->weight,
      .bytes = upload->to.size,
      .start = hx_nanoseconds(),
  };
  HX_TRY(hx_queues_stream(&context->queues, upload->to, upload->from, error));
  HX_TRY(hx_queues_wait_all(&context->queues, error));
  timing.duration = hx_nanoseconds() - timing.start;
  return hx_vector_append(timings, &timing, sizeof timing, error);
}

hexir_status hx_time_kernels(hx_runner *runner, hx_vector *timings, hexir_error *error) {
  runner->context->upload_observer = time_upload;
  hexir_status status = hx_runner_run(runner, time_kernel, timings, error);
  runner->context->upload_observer = NULL;
  return status;
}
