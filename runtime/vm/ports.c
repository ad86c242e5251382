/* Binds the user's inputs and results to a run. */
#include <inttypes.h>

#include "base/dtype.h"
#include "device/tensor.h"
#include "hal/memory.h"
#include "vm/context.h"

enum { UNBOUND = -1 };

static const char *input_name(const hx_file *file, size_t index) {
  return hx_text(file, file->inputs.at[index].name);
}

static const hx_axis_record *axes_of(const hx_file *file, size_t input) {
  return file->axes.at + file->inputs.at[input].axes.first;
}

static bool has_declared_type(const hx_file *file, size_t index, const hexir_tensor *input) {
  const hx_port_record *port = &file->inputs.at[index];
  if (input->dtype != (hexir_dtype)port->dtype || input->rank != port->axes.count) return false;
  const hx_axis_record *axes = axes_of(file, index);
  for (uint32_t i = 0; i < input->rank; i++)
    if (axes[i].size >= 0 && axes[i].size != input->shape[i]) return false;
  return true;
}

static size_t first_input_with(const hx_file *file, uint32_t dimension) {
  for (size_t input = 0;; input++) {
    const hx_axis_record *axes = axes_of(file, input);
    for (uint32_t i = 0; i < file->inputs.at[input].axes.count; i++)
      if (axes[i].size < 0 && axes[i].dimension == dimension) return input;
  }
}

static hexir_status bind_dimension(hexir_context *context, size_t input, uint32_t axis,
                                   int64_t size, hexir_error *error) {
  const hx_file *file = context->file;
  uint32_t index = axes_of(file, input)[axis].dimension;
  const hx_dimension_record *dimension = &file->dimensions.at[index];
  const char *name = hx_text(file, dimension->name);
  if (size < dimension->low || size > dimension->high) {
    bool is_over = size > dimension->high;
    return hx_fail(error, HEXIR_BAD_ARGUMENT,
                   "input '%s' has %s = %" PRId64 ", but the module's bound is %s %" PRId64,
                   input_name(file, input), name, size, is_over ? "at most" : "at least",
                   is_over ? dimension->high : dimension->low);
  }
  int64_t *bound = &context->registers[index];
  if (*bound != UNBOUND && *bound != size)
    return hx_fail(
        error, HEXIR_BAD_ARGUMENT,
        "inputs disagree on %s: it is %" PRId64 " in '%s' and %" PRId64
        " in '%s'; if they may differ, compile the ONNX model with -dim=%s=LO..HI -dim=%s:%" PRIu32
        "=LO..HI",
        name, *bound, input_name(file, first_input_with(file, index)), size,
        input_name(file, input), name, input_name(file, input), axis);
  *bound = size;
  return HEXIR_OK;
}

static hexir_status bind_input(hexir_context *context, size_t index, const hexir_tensor *tensor,
                               hexir_error *error) {
  const hx_file *file = context->file;
  hx_input *input = &context->inputs[index];
  if (hx_tensor_span(tensor, context->queues.cpu, &input->borrowed, &input->span, error) !=
      HEXIR_OK)
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "input '%s': %s", input_name(file, index),
                   error->message);
  if (!has_declared_type(file, index, tensor)) {
    hexir_port port = hx_file_port(file, &file->inputs.at[index]);
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "input '%s' must be %s, but is %s", port.name,
                   hx_describe_port(&port).text, hx_describe_tensor(tensor).text);
  }
  const hx_axis_record *axes = axes_of(file, index);
  for (uint32_t i = 0; i < tensor->rank; i++)
    if (axes[i].size < 0) HX_TRY(bind_dimension(context, index, i, tensor->shape[i], error));
  return hx_context_hold(context, tensor->buffer, error);
}

hexir_status hx_bind_inputs(hexir_context *context, const hexir_tensor *inputs,
                            hexir_error *error) {
  for (size_t i = 0; i < context->file->dimensions.count; i++) context->registers[i] = UNBOUND;
  for (size_t i = 0; i < context->file->inputs.count; i++)
    HX_TRY(bind_input(context, i, &inputs[i], error));
  return HEXIR_OK;
}

hexir_status hx_input_on_host(hexir_context *context, uint32_t index, hx_span *span,
                              hexir_error *error) {
  hx_input *input = &context->inputs[index];
  *span = input->span;
  hx_device *device = span->memory->device;
  if (hx_is_cpu(device)) return HEXIR_OK;
  if (!input->host_copy || input->host_copy->extent.bytes < span->size)
    HX_TRY(hx_reallocate(context, context->queues.cpu, (hx_extent){.bytes = span->size},
                         &input->host_copy, error));
  span->memory = input->host_copy;
  HX_TRY(hx_queues_copy(&context->queues, *span, input->span, error));
  return hx_queues_wait_downloads(&context->queues, device, error);
}

hexir_status hx_input_into(hexir_context *context, uint32_t index, hx_span *span,
                           hexir_error *error) {
  hx_span input = context->inputs[index].span;
  if (span->size != input.size) return hx_damaged(error, "it uploads an input to the wrong size");
  if (input.size == 0) return HEXIR_OK;
  const hx_memory *memory = input.memory;
  bool is_usable = hx_is_cpu(memory->device) ||
                   (memory->address % HX_GPU_ALIGNMENT == 0 && !memory->extent.width);
  if (memory->device == span->memory->device && is_usable && !span->memory->extent.width) {
    *span = input;
    return HEXIR_OK;
  }
  if (hx_is_cpu(span->memory->device)) return hx_input_on_host(context, index, span, error);
  /* The caller may overwrite an input as soon as the run returns. */
  if (context->flags & HEXIR_RUN_NO_WAIT)
    return hx_queues_copy(&context->queues, *span, input, error);
  return hx_queues_copy_lasting(&context->queues, *span, input, error);
}

static hexir_status use_given_memory(hexir_context *context, uint32_t index, size_t bytes,
                                     const hx_device *home, hx_span *span, hexir_error *error) {
  const hexir_tensor *given = &context->result_tensors[index];
  HX_TRY(
      hx_tensor_span(given, context->queues.cpu, &context->results[index].borrowed, span, error));
  hx_extent room = span->memory->extent;
  if (room.width ? room.bytes != bytes : room.bytes < bytes)
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "it needs %zu bytes, but was given %zu", bytes,
                   room.bytes);
  if (hx_is_cpu(home) && !hx_is_cpu(span->memory->device))
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "it is computed on the CPU, so it needs host memory");
  if (!given->buffer &&
      (uintptr_t)given->data % hx_dtypes[context->file->results.at[index].dtype].size)
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "its memory is not aligned");
  return HEXIR_OK;
}

hexir_status hx_place_result(hexir_context *context, uint32_t index, const hexir_tensor *type,
                             hx_device *home, hx_span *span, hexir_error *error) {
  hexir_tensor *tensor = &context->result_tensors[index];
  hx_result *result = &context->results[index];
  size_t bytes = 0;
  HX_TRY(hx_tensor_bytes(type, &bytes, error));
  if (result->is_set) return hx_damaged(error, "it sets a result twice");
  result->is_set = true;

  if (tensor->data || tensor->buffer) {
    if (use_given_memory(context, index, bytes, home, span, error) != HEXIR_OK)
      return hx_fail(error, HEXIR_BAD_ARGUMENT, "result '%s': %s",
                     hx_text(context->file, context->file->results.at[index].name), error->message);
  } else {
    hx_device *device = context->flags & HEXIR_RUN_KEEP_ON_DEVICE ? home : context->queues.cpu;
    hx_queue *queue = NULL;
    HX_TRY(hx_queues_get(&context->queues, device, &queue, error));
    HX_TRY(hx_tensor_allocate(tensor, device, queue, bytes, error));
    result->is_ours = true;
    *span = hx_whole(tensor->buffer);
  }
  span->size = bytes;
  tensor->dtype = type->dtype;
  tensor->rank = type->rank;
  memcpy(tensor->shape, type->shape, type->rank * sizeof *type->shape);
  return hx_context_hold(context, tensor->buffer, error);
}

hexir_status hx_check_results_set(const hexir_context *context, hexir_error *error) {
  for (size_t i = 0; i < context->file->results.count; i++)
    if (!context->results[i].is_set) return hx_damaged(error, "it never sets result %zu", i);
  return HEXIR_OK;
}
