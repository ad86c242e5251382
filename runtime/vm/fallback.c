/* A kernel that its GPU cannot run, between others that it can, runs alone on the CPU. */
#include "base/system.h"
#include "hal/memory.h"
#include "vm/context.h"

/* A weight's copy in the file, which spares a download. Empty for any other buffer. */
static hx_span in_file(hx_binding *binding, hx_span buffer) {
  for (size_t i = 0; i < binding->file->weights.count; i++)
    if (binding->weights[i].memory == buffer.memory &&
        binding->weights[i].offset == buffer.offset && binding->weights[i].size == buffer.size)
      return (hx_span){&binding->mapped, binding->file->weights.at[i].offset, buffer.size};
  return (hx_span){0};
}

static hexir_status make_room(hexir_context *context, const hx_span *buffers, uint32_t count,
                              hexir_error *error) {
  size_t bytes = 0;
  for (uint32_t i = 0; i < count; i++)
    if (buffers[i].size > 0 && !hx_is_cpu(buffers[i].memory->device))
      bytes += hx_round_up(buffers[i].size, HX_CACHE_LINE);
  if (context->fallback_memory && context->fallback_memory->extent.bytes >= bytes) return HEXIR_OK;
  return hx_reallocate(context, context->queues.cpu, (hx_extent){.bytes = bytes},
                       &context->fallback_memory, error);
}

/* An output that is also an input keeps whatever the kernel does not write. */
static bool is_in_place(const hx_span *inputs, uint32_t input_count, hx_span output) {
  for (uint32_t i = 0; i < input_count; i++)
    if (inputs[i].memory == output.memory && inputs[i].offset == output.offset) return true;
  return false;
}

hexir_status hx_move_to_cpu(hexir_context *context, hx_dispatch *call, hexir_error *error) {
  hx_binding *gpu = call->binding;
  hx_span *buffers = context->argument_buffers;
  uint32_t count = context->file->kernels.at[call->kernel].buffer_count;
  uint32_t inputs = count - hx_output_count(context->file, call->kernel);
  for (uint32_t i = 0; i < inputs; i++) {
    hx_span weight = in_file(gpu, buffers[i]);
    if (weight.size > 0) buffers[i] = weight;
  }
  HX_TRY(make_room(context, buffers, count, error));

  size_t offset = 0;
  for (uint32_t i = count; i-- > 0;) { /* Outputs first, while the inputs are still on the GPU. */
    if (buffers[i].size == 0 || hx_is_cpu(buffers[i].memory->device)) continue;
    hx_span copy = {context->fallback_memory, offset, buffers[i].size};
    if (i < inputs || is_in_place(buffers, inputs, buffers[i]))
      HX_TRY(hx_queues_copy(&context->queues, copy, buffers[i], error));
    buffers[i] = copy;
    offset += hx_round_up(copy.size, HX_CACHE_LINE);
  }
  call->binding = &context->module->bindings[0];
  call->launch.kernel = call->binding->kernels[call->kernel];
  return hx_queues_wait_downloads(&context->queues, gpu->device, error);
}
