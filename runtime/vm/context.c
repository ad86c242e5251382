#include "vm/context.h"

#include <stdatomic.h>

#include "device/tensor.h"
#include "hal/memory.h"

enum { MAX_RUNS_IN_FLIGHT = 16 }; /* Each keeps its tensors alive. */

/* How far a loop may run ahead of its GPUs: enough to keep them busy, and soon finished. */
enum { MAX_BACKLOG_KERNELS = 1024 };
static const double MAX_BACKLOG_FLOPS = 1e11;

static hexir_status allocate_tables(hexir_context *context, hexir_error *error) {
  const hx_file *file = context->file;
  const hx_plan_record *plan = context->plan;
  size_t most_arguments = 1;
  for (size_t i = 0; i < file->kernels.count; i++) {
    size_t count = (size_t)file->kernels.at[i].buffer_count + file->kernels.at[i].size_count;
    if (count > most_arguments) most_arguments = count;
  }
  context->registers = calloc((size_t)plan->register_count + 1, sizeof(int64_t));
  context->buffers = calloc((size_t)plan->buffer_count + 1, sizeof(hx_span));
  context->arenas = (hx_memory **)calloc((size_t)plan->arenas.count + 1, sizeof(hx_memory *));
  context->inputs = calloc(file->inputs.count + 1, sizeof(hx_input));
  context->results = calloc(file->results.count + 1, sizeof(hx_result));
  context->argument_buffers = calloc(most_arguments, sizeof(hx_span));
  context->argument_sizes = calloc(most_arguments, sizeof(int64_t));
  if (!context->registers || !context->buffers || !context->arenas || !context->inputs ||
      !context->results || !context->argument_buffers || !context->argument_sizes)
    return hx_out_of_memory(error);
  memcpy(context->registers + file->dimensions.count, file->constants.at + plan->constants.first,
         plan->constants.count * sizeof(int64_t));
  return hexir_session_create(context->module, &context->own_session, error);
}

hexir_status hexir_context_create(hexir_module *module, hexir_context **context,
                                  hexir_error *error) {
  return hexir_entry_context_create(module, 0, context, error);
}

hexir_status hexir_entry_context_create(hexir_module *module, size_t entry, hexir_context **context,
                                        hexir_error *error) {
  *context = NULL;
  if (!hexir_module_entry(module, entry))
    return hx_fail(error, HEXIR_BAD_ARGUMENT,
                   "the module has no entry %zu; they are numbered from 0 to %zu", entry,
                   hx_function_count(&module->file) - 1);
  *context = calloc(1, sizeof **context);
  if (!*context) return hx_out_of_memory(error);
  atomic_fetch_add(&module->other_owners, 1);
  (*context)->module = module;
  (*context)->file = &module->functions[entry];
  (*context)->plan = hx_module_plan(module, entry);
  (*context)->queues.cpu = hx_module_cpu(module);
  (*context)->queues.threads = module->threads;
  hexir_status status = allocate_tables(*context, error);
  if (status == HEXIR_OK) return HEXIR_OK;
  hexir_context_free(*context);
  *context = NULL;
  return status;
}

/* Leaves the context idle. Returns `status` or, if that is OK, how the queued work ended. */
static hexir_status finish(hexir_context *context, hexir_status status, hexir_error *error) {
  status = hx_queues_finish(&context->queues, status, error);
  hx_memory **held = (hx_memory **)context->held.data;
  for (size_t i = 0; i < context->held.size / sizeof(hx_memory *); i++) hx_buffer_release(held[i]);
  context->held.size = 0;
  context->runs_in_flight = 0;
  return status;
}

/* Finishes, and clears a pending cancel, so that each is reported once. */
static hexir_status conclude(hexir_context *context, hexir_status status, hexir_error *error) {
  status = finish(context, status, error);
  return atomic_exchange(&context->stop.is_requested, false) ? hx_cancelled(error) : status;
}

hexir_status hexir_wait(hexir_context *context, hexir_error *error) {
  HX_ENSURE_ERROR(error);
  return conclude(context, HEXIR_OK, error);
}

void hexir_cancel(hexir_context *context) { context->stop.is_requested = true; }

void hexir_context_set_poll(hexir_context *context, hexir_poll *poll, void *user,
                            uint32_t milliseconds) {
  context->stop.poll = poll;
  context->stop.poll_user = user;
  context->stop.poll_interval = milliseconds * 1000000LL;
}

static hexir_status check_stop(hexir_context *context, hexir_error *error) {
  return hx_stop_check(&context->stop) ? hx_cancelled(error) : HEXIR_OK;
}

hexir_status hx_context_next_iteration(hexir_context *context, hexir_error *error) {
  /* A GPU's work cannot be taken back, and a loop that never reads a result queues it endlessly. */
  if (context->backlog.kernels >= MAX_BACKLOG_KERNELS ||
      context->backlog.flops >= MAX_BACKLOG_FLOPS) {
    memset(&context->backlog, 0, sizeof context->backlog);
    HX_TRY(hx_queues_wait_all(&context->queues, error));
  }
  return check_stop(context, error);
}

void hexir_context_free(hexir_context *context) {
  if (!context) return;
  hexir_wait(context, NULL);
  for (size_t i = 0; context->arenas && i < context->plan->arenas.count; i++)
    hx_release(context->arenas[i]);
  for (size_t i = 0; context->inputs && i < context->file->inputs.count; i++)
    hx_release(context->inputs[i].host_copy);
  hx_release(context->fallback_memory);
  hexir_session_free(context->own_session);
  hx_queues_close(&context->queues, false);
  free(context->held.data);
  free(context->argument_sizes);
  free(context->argument_buffers);
  free(context->results);
  free(context->inputs);
  free((void *)context->arenas);
  free(context->buffers);
  free(context->registers);
  hexir_module_free(context->module);
  free(context);
}

hexir_status hexir_context_set_stream(hexir_context *context, hexir_stream stream,
                                      hexir_error *error) {
  HX_ENSURE_ERROR(error);
  HX_TRY(finish(context, HEXIR_OK, error));
  for (size_t slot = 0; slot < context->file->slots.count; slot++) {
    hx_device *device = context->module->slots[slot]->device;
    if (!device->driver->set_stream) continue;
    hx_queue *queue = NULL;
    HX_TRY(hx_queues_get(&context->queues, device, &queue, error));
    return device->driver->set_stream(queue, stream, error);
  }
  return HEXIR_OK;
}

void hexir_context_set_printer(hexir_context *context, hexir_printer *printer, void *user) {
  context->printer = printer;
  context->printer_user = user;
}

hexir_status hx_context_hold(hexir_context *context, hx_memory *buffer, hexir_error *error) {
  if (!buffer) return HEXIR_OK;
  HX_TRY(hx_vector_append(&context->held, (const void *)&buffer, sizeof(hx_memory *), error));
  hx_buffer_retain(buffer);
  return HEXIR_OK;
}

static hexir_status start(hexir_context *context, const hexir_tensor *inputs, hexir_error *error) {
  HX_TRY(hx_file_check_unchanged(context->file, error));
  hx_stop_schedule_poll(&context->stop);
  HX_TRY(check_stop(context, error));
  if (context->runs_in_flight == MAX_RUNS_IN_FLIGHT) HX_TRY(finish(context, HEXIR_OK, error));
  memset(&context->backlog, 0, sizeof context->backlog);
  context->runs_in_flight++;
  for (size_t i = 0; i < context->queues.count; i++) {
    /* An input may be an earlier run's result that is still on its way to the host. */
    HX_TRY(hx_queue_wait(context->queues.at[i], HX_WAIT_DOWNLOADS, error));
    context->queues.at[i]->batches_submitted = 0;
  }
  memset(context->buffers, 0, context->plan->buffer_count * sizeof(hx_span));
  HX_TRY(hx_bind_inputs(context, inputs, error));
  HX_TRY(hx_interpret(context, error));
  HX_TRY(hx_check_results_set(context, error));
  return hx_queues_flush(&context->queues, NULL, error);
}

static hexir_status run(hexir_session *session, hexir_context *context, const hexir_tensor *inputs,
                        size_t input_count, hexir_tensor *results, size_t result_count,
                        uint32_t flags, hexir_error *error) {
  HX_ENSURE_ERROR(error);
  const hx_file *file = context->file;
  if (input_count != file->inputs.count || result_count != file->results.count)
    return hx_fail(error, HEXIR_BAD_ARGUMENT,
                   "the module has %zu inputs and %zu results, but was given %zu and %zu",
                   file->inputs.count, file->results.count, input_count, result_count);
  if (flags & ~(uint32_t)(HEXIR_RUN_KEEP_ON_DEVICE | HEXIR_RUN_NO_WAIT))
    return hx_fail(error, HEXIR_BAD_ARGUMENT, "unknown flags %#x", flags);
  context->result_tensors = results;
  context->flags = flags;
  context->session = session;
  memset(context->results, 0, result_count * sizeof(hx_result));

  hexir_status status = start(context, inputs, error);
  if (status == HEXIR_OK && !(flags & HEXIR_RUN_NO_WAIT)) status = finish(context, status, error);
  if (status == HEXIR_OK) status = hx_file_check_unchanged(file, error); /* While it ran. */
  if (status == HEXIR_OK) status = check_stop(context, error);
  if (status != HEXIR_OK) status = conclude(context, status, error);
  for (size_t i = 0; status != HEXIR_OK && i < result_count; i++)
    if (context->results[i].is_ours) hexir_tensor_release(&results[i]);
  return status;
}

hexir_status hexir_run(hexir_context *context, const hexir_tensor *inputs, size_t input_count,
                       hexir_tensor *results, size_t result_count, uint32_t flags,
                       hexir_error *error) {
  hexir_status status =
      run(context->own_session, context, inputs, input_count, results, result_count, flags, error);
  context->own_session->runs++; /* Its state stays fresh, but its random numbers move on. */
  return status;
}

hexir_status hexir_session_run(hexir_session *session, hexir_context *context,
                               const hexir_tensor *inputs, size_t input_count,
                               hexir_tensor *results, size_t result_count, uint32_t flags,
                               hexir_error *error) {
  if (session->module != context->module)
    return hx_fail(error, HEXIR_BAD_ARGUMENT,
                   "the session and the context are of different modules");
  if (flags & HEXIR_RUN_NO_WAIT)
    return hx_fail(error, HEXIR_BAD_ARGUMENT,
                   "a session's run must wait, to know whether to keep its state");
  hexir_status status =
      run(session, context, inputs, input_count, results, result_count, flags, error);
  if (status == HEXIR_OK)
    hx_session_commit(session);
  else
    hx_session_roll_back(session);
  return status;
}
