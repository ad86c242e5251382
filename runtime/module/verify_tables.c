/* Checks that every record refers only to what the file has. */
#include <string.h>

#include "base/dtype.h"
#include "module/file.h"

static bool is_string(const hx_file *file, hx_string string) {
  return string < file->strings.count;
}

static bool is_within(uint64_t first, uint64_t count, size_t total) {
  return first <= total && count <= total - first;
}

static bool is_range(hx_range range, size_t total) {
  return is_within(range.first, range.count, total);
}

static bool is_slot(const hx_file *file, const hx_string *slot) {
  if (!is_string(file, *slot)) return false;
  return (strcmp(hx_text(file, *slot), "cpu") == 0) == (slot == file->slots.at);
}

static bool is_dimension(const hx_file *file, const hx_dimension_record *dimension) {
  return is_string(file, dimension->name) && 0 <= dimension->low &&
         dimension->low <= dimension->high;
}

static bool is_axis(const hx_file *file, const hx_axis_record *axis) {
  return axis->size >= -1 && is_string(file, axis->formula);
}

static bool is_port(const hx_file *file, const hx_port_record *port) {
  return is_string(file, port->name) && port->dtype < HX_DTYPE_COUNT &&
         port->axes.count <= HEXIR_MAX_RANK && is_range(port->axes, file->axes.count);
}

static bool is_input(const hx_file *file, const hx_port_record *input) {
  if (!is_port(file, input)) return false;
  for (uint32_t i = 0; i < input->axes.count; i++) {
    const hx_axis_record *axis = &file->axes.at[input->axes.first + i];
    if (axis->size < 0 && axis->dimension >= file->dimensions.count) return false;
  }
  return true;
}

static bool is_kernel(const hx_file *file, const hx_kernel_record *kernel) {
  return is_string(file, kernel->name) && kernel->dtype < HX_DTYPE_COUNT &&
         kernel->buffer_count > 0 &&
         (uint64_t)kernel->buffer_count + 1 + kernel->size_count <= HX_MAX_ARGUMENTS &&
         is_range(kernel->entries, file->entries.count);
}

static bool is_entry(const hx_file *file, const hx_entry_record *entry) {
  return entry->image < file->images.count && is_string(file, entry->symbol) &&
         entry->scratch_bytes <= UINT32_MAX;
}

/* Its format may be any: no device takes one that this runtime does not know. */
static bool is_image(const hx_file *file, const hx_image_record *image) {
  return is_string(file, image->target) && image->offset % HX_ALIGNMENT == 0 &&
         is_within(image->offset, image->size, file->image_bytes.count) &&
         image->offset + image->size < file->image_bytes.count &&
         file->image_bytes.at[image->offset + image->size] == '\0';
}

static bool is_weight(const hx_file *file, const hx_weight_record *weight) {
  return weight->offset % HX_ALIGNMENT == 0 &&
         is_within(weight->offset, weight->size, file->weight_bytes.count);
}

static bool is_arena(const hx_file *file, const hx_arena_record *arena) {
  return arena->slot < file->slots.count && arena->peak_bytes >= -1;
}

static bool is_need(const hx_file *file, const hx_need_record *need) {
  return need->slot < file->slots.count && need->least_bytes >= 0 && need->peak_bytes >= -1;
}

/* Each buffer and each register of its own is named by some word, which bounds their number. */
static bool is_plan(const hx_file *file, const hx_plan_record *plan) {
  size_t preset = file->dimensions.count + plan->constants.count;
  return is_string(file, plan->name) && is_range(plan->code, file->code.count) &&
         is_range(plan->constants, file->constants.count) &&
         is_range(plan->arenas, file->arenas.count) && is_range(plan->needs, file->needs.count) &&
         plan->register_count >= preset && plan->register_count - preset <= plan->code.count &&
         plan->buffer_count <= plan->code.count;
}

static bool is_function(const hx_file *file, const hx_function_record *function) {
  return is_string(file, function->name) &&
         is_range(function->dimensions, file->dimensions.count) &&
         is_range(function->inputs, file->inputs.count) &&
         is_range(function->results, file->results.count) &&
         is_range(function->plans, file->plans.count) && function->plans.count > 0 &&
         function->plans.count == file->functions.at[0].plans.count;
}

static bool is_length(const hx_file *file, const hx_length_record *length) {
  return is_string(file, length->name) && length->capacity >= 0;
}

static bool is_state(const hx_file *file, const hx_state_record *state) {
  if (!is_port(file, &state->port) || hx_state_bytes(file, state) > INT64_MAX) return false;
  if (!hx_state_grows(state)) return true;
  return (size_t)state->length < file->lengths.count && state->axis < state->port.axes.count &&
         file->axes.at[state->port.axes.first + state->axis].size ==
             file->lengths.at[state->length].capacity;
}

static bool is_output(const hx_file *file, const hx_output_record *output) {
  return output->kernel < file->kernels.count && output->dtype < HX_DTYPE_COUNT &&
         hx_output_count(file, output->kernel) <= file->kernels.at[output->kernel].buffer_count;
}

static bool is_metadata(const hx_file *file, const hx_metadata_record *item) {
  return is_string(file, item->key) && is_within(item->offset, item->size, file->image_bytes.count);
}

#define CHECK_ALL(table, is_good)                \
  for (size_t i = 0; i < file->table.count; i++) \
    if (!is_good(file, &file->table.at[i]))      \
  return hx_damaged(error, "record %zu of its %s is invalid", i, #table)

/* `file` is the view of one function. */
static hexir_status verify_function(const hx_file *file, hexir_error *error) {
  CHECK_ALL(inputs, is_input);
  CHECK_ALL(plans, is_plan);
  for (size_t i = 0; i < file->plans.count; i++)
    HX_TRY(hx_verify_code(file, &file->plans.at[i], error));
  return HEXIR_OK;
}

hexir_status hx_verify_tables(const hx_file *file, hexir_error *error) {
  if (file->strings.count == 0 || file->strings.at[file->strings.count - 1] != '\0')
    return hx_damaged(error, "its last string has no end");
  if (file->slots.count == 0 || file->slots.count > HX_MAX_SLOTS)
    return hx_damaged(error, "it names %zu devices", file->slots.count);
  if (file->plans.count == 0) return hx_damaged(error, "it has no plan");

  CHECK_ALL(slots, is_slot);
  CHECK_ALL(dimensions, is_dimension);
  CHECK_ALL(axes, is_axis);
  CHECK_ALL(results, is_port);
  CHECK_ALL(kernels, is_kernel);
  CHECK_ALL(entries, is_entry);
  CHECK_ALL(images, is_image);
  CHECK_ALL(weights, is_weight);
  CHECK_ALL(arenas, is_arena);
  CHECK_ALL(needs, is_need);
  CHECK_ALL(functions, is_function);
  CHECK_ALL(lengths, is_length);
  CHECK_ALL(states, is_state);
  CHECK_ALL(outputs, is_output);
  CHECK_ALL(metadata, is_metadata);
  for (size_t i = 0; i < hx_function_count(file); i++) {
    hx_file view = hx_function_view(file, i);
    HX_TRY(verify_function(&view, error));
  }
  return HEXIR_OK;
}
