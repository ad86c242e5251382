/* Runs verified bytecode. What depends on values, such as a slice's size, is checked here. */
#include <inttypes.h>

#include "base/dtype.h"
#include "hal/memory.h"
#include "module/bytecode.h"
#include "vm/context.h"
#include "vm/print.h"

/* Fails with the reason, followed by the dimensions that led to it. */
static hexir_status refuse(const hexir_context *context, const char *reason, hexir_error *error) {
  const hx_file *file = context->file;
  hx_explain(error, "%s", "");
  for (hx_message_part part; hx_next_part(&reason, context->plan->register_count, &part);) {
    hx_append(error->message, sizeof error->message, "%.*s", part.length, part.text);
    if (part.shows_register)
      hx_append(error->message, sizeof error->message, "%" PRId64, context->registers[part.shown]);
  }
  for (size_t i = 0; i < file->dimensions.count; i++)
    hx_append(error->message, sizeof error->message, "%s%s = %" PRId64 "%s", i ? ", " : " (with ",
              hx_text(file, file->dimensions.at[i].name), context->registers[i],
              i + 1 == file->dimensions.count ? ")" : "");
  return HEXIR_RUN_ERROR;
}

static hexir_status calculate(hexir_context *context, hx_opcode opcode, const uint32_t *operands,
                              hexir_error *error) {
  int64_t *out = &context->registers[operands[0]];
  int64_t a = context->registers[operands[1]];
  int64_t b = context->registers[operands[2]];
  bool overflows = false;
  if (opcode == HX_OP_ADD) overflows = __builtin_add_overflow(a, b, out);
  if (opcode == HX_OP_MUL) overflows = __builtin_mul_overflow(a, b, out);
  if (opcode == HX_OP_MIN) *out = a < b ? a : b;
  if (opcode == HX_OP_MAX) *out = a > b ? a : b;
  if (opcode == HX_OP_FLOOR_DIV) {
    overflows = a == INT64_MIN && b == -1;
    if (!overflows) *out = b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
  }
  return overflows ? refuse(context, "a size does not fit in 64 bits", error) : HEXIR_OK;
}

static bool is_on(hx_span span, const hx_device *device) {
  return span.size == 0 || span.memory->device == device;
}

static hexir_status load(hexir_context *context, const uint32_t *operands, hexir_error *error) {
  hx_span scalar = context->buffers[operands[1]];
  hexir_dtype dtype = (hexir_dtype)operands[2];
  if (scalar.size < hx_dtypes[dtype].size || !is_on(scalar, context->queues.cpu))
    return hx_damaged(error, "it loads a scalar that is not on the host");
  context->registers[operands[0]] = hx_integer_at(dtype, hx_host_pointer(scalar), 0);
  return HEXIR_OK;
}

static hexir_status reserve(hexir_context *context, hx_opcode opcode, const uint32_t *operands,
                            hexir_error *error) {
  int64_t bytes = context->registers[operands[1]];
  if (bytes < 0) return refuse(context, "a size is negative", error);
  if (opcode == HX_OP_GROW) return hx_arena_grow(context, operands[0], (size_t)bytes, error);
  return hx_arena_reserve(context, operands[0], (hx_extent){.bytes = (size_t)bytes}, error);
}

static hexir_status slice(hexir_context *context, const uint32_t *operands, hexir_error *error) {
  hx_memory *arena = context->arenas[operands[1]];
  int64_t offset = context->registers[operands[2]];
  int64_t size = context->registers[operands[3]];
  if (offset < 0 || size < 0) return refuse(context, "a size is negative", error);
  if (size > 0 && (!arena || (size_t)offset + (size_t)size > arena->extent.bytes))
    return hx_damaged(error, "a slice overruns its arena");
  context->buffers[operands[0]] =
      size > 0 ? (hx_span){arena, (size_t)offset, (size_t)size} : (hx_span){0};
  return HEXIR_OK;
}

static hexir_status texture(hexir_context *context, const uint32_t *operands, hexir_error *error) {
  hx_extent extent;
  HX_TRY(hx_texture_extent(context->registers[operands[3]], context->registers[operands[4]],
                           (hexir_dtype)operands[2], &extent, error));
  HX_TRY(hx_arena_reserve(context, operands[1], extent, error));
  hx_memory *sheet = context->arenas[operands[1]];
  if (sheet) sheet->used_width = extent.width;
  context->buffers[operands[0]] = (hx_span){sheet, 0, extent.bytes};
  return HEXIR_OK;
}

static void swap(hexir_context *context, const uint32_t *operands) {
  hx_memory *first = context->arenas[operands[0]];
  context->arenas[operands[0]] = context->arenas[operands[1]];
  context->arenas[operands[1]] = first;
}

/* `shape` is a list of registers. */
static void read_type(const hexir_context *context, uint32_t dtype, const uint32_t *shape,
                      hexir_tensor *type) {
  type->dtype = (hexir_dtype)dtype;
  type->rank = shape[0];
  for (uint32_t i = 0; i < type->rank; i++) type->shape[i] = context->registers[shape[1 + i]];
}

static hexir_status result(hexir_context *context, const uint32_t *operands, hexir_error *error) {
  hexir_tensor type;
  read_type(context, context->file->results.at[operands[1]].dtype, operands + 3, &type);
  return hx_place_result(context, operands[1], &type, context->module->slots[operands[2]]->device,
                         &context->buffers[operands[0]], error);
}

static hexir_status state(hexir_context *context, hx_opcode opcode, const uint32_t *operands,
                          hexir_error *error) {
  hx_span *span = &context->buffers[operands[0]];
  hx_device *device = context->module->slots[operands[2]]->device;
  if (opcode == HX_OP_NEXT_STATE)
    return hx_state_next(context->session, operands[1], device, span, error);
  return hx_state_current(context->session, operands[1], device, &context->queues, span, error);
}

static hexir_status set_length(hexir_context *context, const uint32_t *operands,
                               hexir_error *error) {
  int64_t length = context->registers[operands[1]];
  if (length < 0 || length > context->file->lengths.at[operands[0]].capacity)
    return hx_damaged(error, "it sets a length outside its capacity");
  context->session->lengths[operands[0]].next = length;
  return HEXIR_OK;
}

static hexir_status wait_for_downloads(hexir_context *context, hx_device *device,
                                       hexir_error *error) {
  HX_TRY(hx_queues_flush(&context->queues, NULL, error));
  return hx_queues_wait_downloads(&context->queues, device, error);
}

static hexir_status copy(hexir_context *context, const uint32_t *operands, hexir_error *error) {
  hx_span to = context->buffers[operands[0]];
  hx_span from = context->buffers[operands[1]];
  if (to.size != from.size) return hx_damaged(error, "it copies between different sizes");
  HX_TRY(hx_queues_copy(&context->queues, to, from, error));
  /* A copy between GPUs has no WAIT after it, but is a download if its target fell back. */
  if (!context->module->has_fallen_back || from.size == 0) return HEXIR_OK;
  return wait_for_downloads(context, from.memory->device, error);
}

static hexir_status stream(hexir_context *context, uint32_t word,
                           const hx_stream_operands *operands, hexir_error *error) {
  const hx_weight_record *weight = &context->file->weights.at[operands->weight];
  hx_span in_file = {&context->module->bindings[0].mapped, weight->offset, weight->size};
  context->buffers[operands->buffer] = in_file;
  if (weight->size == 0 || hx_is_cpu(hx_arena_device(context, operands->arena))) return HEXIR_OK;

  hx_memory *ring = context->arenas[operands->arena];
  int64_t offset = context->registers[operands->offset];
  if (offset < 0 || offset % HX_GPU_ALIGNMENT != 0 || !ring || ring->extent.width ||
      (size_t)offset + weight->size > ring->extent.bytes)
    return hx_damaged(error, "a streamed weight does not fit its arena");
  if (hx_stop_check(&context->stop)) return hx_cancelled(error); /* Staging a model takes long. */
  hx_upload upload = {
      word, operands->weight, {ring, (size_t)offset, weight->size}, hx_host_pointer(in_file)};
  context->buffers[operands->buffer] = upload.to;
  if (context->upload_observer)
    return context->upload_observer(context->observer_user, context, &upload, error);
  return hx_queues_stream(&context->queues, upload.to, upload.from, error);
}

static hexir_status order_queues(hexir_context *context, hx_opcode opcode, uint32_t slot,
                                 hexir_error *error) {
  hx_device *device = context->module->slots[slot]->device;
  if (hx_is_cpu(device)) return HEXIR_OK;
  hx_which_queue waiting = opcode == HX_OP_ACQUIRE ? HX_FIRST_QUEUE : HX_SECOND_QUEUE;
  return hx_queues_order(&context->queues, device, waiting, error);
}

static hexir_status print(hexir_context *context, const uint32_t *operands, hexir_error *error) {
  hx_span span = context->buffers[operands[0]];
  hexir_tensor tensor = {0};
  read_type(context, operands[1], operands + 2, &tensor);
  size_t bytes = 0;
  HX_TRY(hx_tensor_bytes(&tensor, &bytes, error));
  if (bytes != span.size || !is_on(span, context->queues.cpu))
    return hx_damaged(error, "it prints a tensor that is not on the host");
  if (bytes > 0) tensor.data = hx_host_pointer(span);
  if (context->printer) hx_print_tensor(&tensor, 0, context->printer, context->printer_user);
  return HEXIR_OK;
}

hexir_status hx_dispatch_start(hexir_context *context, const hx_dispatch *dispatch,
                               hexir_error *error) {
  hx_device *device = dispatch->binding->device;
  const hx_kernel_record *kernel = &context->file->kernels.at[dispatch->kernel];
  const int64_t *grid = dispatch->launch.grid;
  hx_queue *queue = NULL;
  HX_TRY(hx_queues_get(&context->queues, device, &queue, error));
  HX_TRY(
      hx_queues_flush(&context->queues, queue, error)); /* So that other devices work meanwhile. */
  if (!hx_is_cpu(device)) {
    if (grid[0] <= 0 || grid[1] <= 0 || grid[2] <= 0) return HEXIR_OK;
    context->backlog.kernels++;
    context->backlog.flops += (double)dispatch->launch.flops;
    return hx_queue_enqueue(queue, &dispatch->launch, kernel->buffer_count, kernel->size_count,
                            error);
  }
  bool faulted = false;
  HX_TRY(device->driver->launch(queue, &dispatch->launch, 1, error));
  HX_TRY(device->driver->take_fault(queue, &faulted, error));
  if (!faulted) return HEXIR_OK;
  return hx_fail(error, HEXIR_RUN_ERROR, "an index is out of range in %s",
                 *dispatch->nodes ? dispatch->nodes : hx_text(context->file, kernel->name));
}

static hexir_status start_observed(hexir_context *context, const hx_dispatch *call,
                                   hexir_error *error) {
  if (context->observer) return context->observer(context->observer_user, context, call, error);
  return hx_dispatch_start(context, call, error);
}

static hexir_status dispatch(hexir_context *context, uint32_t word,
                             const hx_dispatch_operands *operands, hexir_error *error) {
  hx_binding *binding = context->module->slots[operands->slot];
  const int64_t *registers = context->registers;
  for (uint32_t i = 0; i < operands->buffer_count; i++) {
    hx_span buffer = context->buffers[operands->buffers[i]];
    if (!is_on(buffer, binding->device))
      return hx_damaged(error, "a kernel's buffer is on another device");
    context->argument_buffers[i] = buffer.size > 0 ? buffer : (hx_span){0};
  }
  if (context->argument_buffers[operands->buffer_count - 1].size == 0) return HEXIR_OK;
  const uint32_t *sizes = operands->buffers + operands->buffer_count;
  for (uint32_t i = 0; i < sizes[0]; i++) context->argument_sizes[i] = registers[sizes[1 + i]];

  const uint32_t *grid = operands->grid;
  hx_dispatch call = {
      .word = word,
      .kernel = operands->kernel,
      .binding = binding,
      .nodes = hx_text(context->file, operands->nodes),
      .launch = {.kernel = binding->kernels[operands->kernel],
                 .buffers = context->argument_buffers,
                 .sizes = context->argument_sizes,
                 .grid = {registers[grid[0]], registers[grid[1]], registers[grid[2]]},
                 .flops = registers[operands->flops],
                 .stop = &context->stop},
  };
  if (!binding->is_refused[call.kernel]) return start_observed(context, &call, error);
  HX_TRY(hx_move_to_cpu(context, &call, error));
  HX_TRY(start_observed(context, &call, error));
  uint32_t count = operands->buffer_count;
  for (uint32_t i = count - hx_output_count(context->file, call.kernel); i < count; i++)
    HX_TRY(hx_queues_copy(&context->queues, context->buffers[operands->buffers[i]],
                          context->argument_buffers[i], error));
  return HEXIR_OK;
}

hexir_status hx_interpret(hexir_context *context, hexir_error *error) {
  const uint32_t *code = context->file->code.at + context->plan->code.first;
  int64_t *registers = context->registers;
  hx_span *buffers = context->buffers;
  for (uint32_t next = 0;;) {
    uint32_t word = next;
    hx_opcode opcode = hx_opcode_of(code + word);
    const uint32_t *operands = code + word + 1;
    next += hx_length_of(code + word);
    switch (opcode) {
      case HX_OP_RETURN:
        return HEXIR_OK;
      case HX_OP_JUMP:
        next = operands[0];
        break;
      case HX_OP_JUMP_IF_ZERO:
        if (registers[operands[0]] == 0) next = operands[1];
        break;
      case HX_OP_REQUIRE:
        if (registers[operands[0]] < 0)
          return refuse(context, hx_text(context->file, operands[1]), error);
        break;
      case HX_OP_MOVE:
        registers[operands[0]] = registers[operands[1]];
        break;
      case HX_OP_ADD:
      case HX_OP_MUL:
      case HX_OP_FLOOR_DIV:
      case HX_OP_MIN:
      case HX_OP_MAX:
        HX_TRY(calculate(context, opcode, operands, error));
        break;
      case HX_OP_LOAD:
        HX_TRY(load(context, operands, error));
        break;
      case HX_OP_RESERVE:
      case HX_OP_GROW:
        HX_TRY(reserve(context, opcode, operands, error));
        break;
      case HX_OP_SWAP:
        swap(context, operands);
        break;
      case HX_OP_SLICE:
        HX_TRY(slice(context, operands, error));
        break;
      case HX_OP_TEXTURE:
        HX_TRY(texture(context, operands, error));
        break;
      case HX_OP_WEIGHT:
        buffers[operands[0]] = context->module->slots[operands[2]]->weights[operands[1]];
        break;
      case HX_OP_INPUT:
        HX_TRY(hx_input_on_host(context, operands[1], &buffers[operands[0]], error));
        break;
      case HX_OP_UPLOAD_INPUT:
        HX_TRY(hx_input_into(context, operands[1], &buffers[operands[0]], error));
        break;
      case HX_OP_RESULT:
        HX_TRY(result(context, operands, error));
        break;
      case HX_OP_COPY:
        HX_TRY(copy(context, operands, error));
        break;
      case HX_OP_WAIT:
        HX_TRY(wait_for_downloads(context, context->module->slots[operands[0]]->device, error));
        break;
      case HX_OP_DISPATCH:
        HX_TRY(dispatch(context, word, (const hx_dispatch_operands *)operands, error));
        break;
      case HX_OP_PRINT:
        HX_TRY(print(context, operands, error));
        break;
      case HX_OP_STATE:
      case HX_OP_NEXT_STATE:
        HX_TRY(state(context, opcode, operands, error));
        break;
      case HX_OP_LENGTH:
        registers[operands[0]] = context->session->lengths[operands[1]].current;
        break;
      case HX_OP_SET_LENGTH:
        HX_TRY(set_length(context, operands, error));
        break;
      case HX_OP_STREAM:
        HX_TRY(stream(context, word, (const hx_stream_operands *)operands, error));
        break;
      case HX_OP_ACQUIRE:
      case HX_OP_RELEASE:
        HX_TRY(order_queues(context, opcode, operands[0], error));
        break;
      case HX_OPCODE_COUNT:
        return hx_damaged(error, "unknown opcode");
    }
    if (next <= word) HX_TRY(hx_context_next_iteration(context, error));
  }
}
