#include "vm/binding.h"

#include "base/system.h"
#include "device/devices.h"
#include "device/queues.h"
#include "hal/memory.h"
#include "module/bytecode.h"

static const hx_entry_record *entries_of(const hx_file *file, uint32_t kernel, size_t *count) {
  *count = file->kernels.at[kernel].entries.count;
  return file->entries.at + file->kernels.at[kernel].entries.first;
}

static hx_image image_at(const hx_file *file, uint32_t index) {
  const hx_image_record *image = &file->images.at[index];
  return (hx_image){(hx_image_format)image->format, hx_text(file, image->target),
                    file->image_bytes.at + image->offset, image->size};
}

bool hx_kernel_has_image(const hx_file *file, uint32_t kernel, hx_image_format format) {
  size_t count = 0;
  const hx_entry_record *entries = entries_of(file, kernel, &count);
  for (size_t i = 0; i < count; i++)
    if (file->images.at[entries[i].image].format == format) return true;
  return false;
}

/* The kernel's entry in the best image that the device has not refused, or NULL. */
static const hx_entry_record *best_entry(const hx_binding *binding, uint32_t kernel) {
  size_t count = 0;
  const hx_entry_record *entries = entries_of(binding->file, kernel, &count);
  const hx_entry_record *best = NULL;
  int best_rank = 0;
  for (const hx_entry_record *entry = entries; entry < entries + count; entry++) {
    if (binding->images[entry->image].is_refused) continue;
    hx_image image = image_at(binding->file, entry->image);
    int rank = binding->device->driver->rank(binding->device, &image);
    if (rank > best_rank) {
      best = entry;
      best_rank = rank;
    }
  }
  return best;
}

static void explain_no_image(const hx_binding *binding, uint32_t kernel, hexir_error *error) {
  hexir_device_info info = {0};
  binding->device->driver->describe(binding->device, &info, error);
  size_t count = 0;
  const hx_entry_record *entries = entries_of(binding->file, kernel, &count);
  hx_explain(error, "the module has no code that %s (%s) can run; it was compiled for",
             binding->device->name, info.chip);
  for (size_t i = 0; i < count; i++)
    hx_append(error->message, sizeof error->message, "%s %s", i ? "," : "",
              image_at(binding->file, entries[i].image).target);
  if (binding->device->driver == &hx_vulkan_driver) return;
  hx_append(error->message, sizeof error->message, "; compile it with %s=%s",
            hx_is_cpu(binding->device) ? "-cpu" : "-gpu-chip", info.chip);
}

/* Loads images from the best down until the device takes one. */
static hexir_status load_best_image(hx_binding *binding, uint32_t kernel,
                                    const hx_entry_record **chosen, hexir_error *error) {
  *chosen = best_entry(binding, kernel);
  if (!*chosen) explain_no_image(binding, kernel, error);
  for (; *chosen; *chosen = best_entry(binding, kernel)) {
    hx_loaded_image *loaded = &binding->images[(*chosen)->image];
    if (loaded->program) return HEXIR_OK;
    hx_image image = image_at(binding->file, (*chosen)->image);
    hx_program *program = NULL;
    hexir_status status = binding->device->driver->load(binding->device, &image, &program, error);
    if (status == HEXIR_OK) loaded->program = program;
    if (status != HEXIR_UNAVAILABLE) return status;
    loaded->is_refused = true;
  }
  return HEXIR_UNAVAILABLE;
}

hexir_status hx_binding_load_kernel(hx_binding *binding, uint32_t kernel, hexir_error *error) {
  if (binding->kernels[kernel]) return HEXIR_OK;
  const hx_file *file = binding->file;
  const hx_entry_record *chosen = NULL;
  HX_TRY(load_best_image(binding, kernel, &chosen, error));
  hx_image image = image_at(file, chosen->image);
  if (image.format == HX_IMAGE_PTX && hx_kernel_has_image(file, kernel, HX_IMAGE_CUBIN))
    binding->ptx_target = image.target;

  hx_entry entry = {.symbol = hx_text(file, chosen->symbol),
                    .buffer_count = file->kernels.at[kernel].buffer_count,
                    .size_count = file->kernels.at[kernel].size_count,
                    .block = {chosen->block[0], chosen->block[1], chosen->block[2]},
                    .scratch_bytes = chosen->scratch_bytes};
  return binding->device->driver->find(binding->images[chosen->image].program, &entry,
                                       &binding->kernels[kernel], error);
}

static hexir_status load_or_refuse(hx_binding *binding, uint32_t kernel, bool may_refuse,
                                   hexir_error *error) {
  if (binding->kernels[kernel] || binding->is_refused[kernel]) return HEXIR_OK;
  hexir_status status = hx_binding_load_kernel(binding, kernel, error);
  binding->loaded_count += status == HEXIR_OK;
  if (status != HEXIR_UNAVAILABLE || !may_refuse ||
      !hx_kernel_has_image(binding->file, kernel, HX_IMAGE_ELF))
    return status;
  binding->is_refused[kernel] = true;
  if (binding->refused_count++ == 0) binding->first_refusal = *error;
  return HEXIR_OK;
}

static void note_streamed(hx_binding *binding, const hx_weight_record *weight) {
  if (binding->streamed_end == 0 || weight->offset < binding->streamed_start)
    binding->streamed_start = weight->offset;
  if (weight->offset + weight->size > binding->streamed_end)
    binding->streamed_end = weight->offset + weight->size;
}

/* A GPU then reads the file's own pages. They can no longer be evicted, so not too many. */
static void pin_streamed(hx_binding *binding) {
  size_t bytes = binding->streamed_end - binding->streamed_start;
  if (!binding->device->driver->pin || bytes == 0 || bytes > hx_usable_memory() / 2) return;
  const uint8_t *start = binding->file->weight_bytes.at + binding->streamed_start;
  size_t lead = (uintptr_t)start % hx_system_page();
  if (binding->device->driver->pin(binding->device, start - lead,
                                   hx_round_up(lead + bytes, hx_system_page())))
    binding->pinned = start - lead;
}

/* Loads the kernels that the slots dispatch, and notes the sizes of the weights that they use. */
static hexir_status scan_code(hx_binding *binding, const hx_plan_record *plan, uint32_t slots,
                              bool may_refuse, hexir_error *error) {
  const hx_file *file = binding->file;
  const uint32_t *code = file->code.at + plan->code.first;
  for (const uint32_t *at = code; at < code + plan->code.count; at += hx_length_of(at)) {
    const uint32_t *operands = at + 1;
    if (hx_opcode_of(at) == HX_OP_DISPATCH && slots >> operands[1] & 1)
      HX_TRY(load_or_refuse(binding, operands[0], may_refuse, error));
    if (hx_opcode_of(at) == HX_OP_WEIGHT && slots >> operands[2] & 1) {
      const hx_weight_record *weight = &file->weights.at[operands[1]];
      binding->weights[operands[1]] = (hx_span){&binding->mapped, weight->offset, weight->size};
    }
    if (hx_opcode_of(at) != HX_OP_STREAM) continue;
    const hx_stream_operands *stream = (const hx_stream_operands *)operands;
    if (slots >> file->arenas.at[plan->arenas.first + stream->arena].slot & 1)
      note_streamed(binding, &file->weights.at[stream->weight]);
  }
  return HEXIR_OK;
}

/* Moves those weights from the file into one allocation on the device. */
static hexir_status upload_together(hx_binding *binding, hx_span *first, const hx_span *end,
                                    size_t total, hx_queues *queues, hexir_error *error) {
  if (total == 0) return HEXIR_OK;
  hx_memory **memory = &binding->uploaded[first - binding->weights];
  HX_TRY(hx_allocate(binding->device, (hx_extent){.bytes = total}, memory, error));
  size_t offset = 0;
  for (hx_span *weight = first; weight < end; weight++) {
    if (weight->size == 0) continue;
    hx_span uploaded = {*memory, offset, weight->size};
    HX_TRY(hx_queues_copy(queues, uploaded, *weight, error));
    *weight = uploaded;
    offset += hx_round_up(weight->size, HX_GPU_ALIGNMENT);
  }
  return HEXIR_OK;
}

/* In as few allocations as the device allows. */
static hexir_status upload_weights(hx_binding *binding, hx_queues *queues, hexir_error *error) {
  hx_span *first = binding->weights, *end = first + binding->file->weights.count;
  size_t total = 0;
  for (hx_span *weight = first; weight < end; weight++) {
    size_t bytes = hx_round_up(weight->size, HX_GPU_ALIGNMENT);
    if (!hx_can_allocate(binding->device, total + bytes)) {
      HX_TRY(upload_together(binding, first, weight, total, queues, error));
      first = weight;
      total = 0;
    }
    total += bytes;
  }
  return upload_together(binding, first, end, total, queues, error);
}

hexir_status hx_binding_load(hx_binding *binding, const hx_file *file, size_t plan, uint32_t slots,
                             hx_device *device, hx_device *cpu, bool may_refuse,
                             hexir_error *error) {
  *binding = (hx_binding){
      .file = file,
      .device = device,
      .images = calloc(file->images.count + 1, sizeof(hx_loaded_image)),
      .kernels = (hx_kernel **)calloc(file->kernels.count + 1, sizeof(hx_kernel *)),
      .is_refused = calloc(file->kernels.count + 1, sizeof(bool)),
      .weights = calloc(file->weights.count + 1, sizeof(hx_span)),
      .uploaded = (hx_memory **)calloc(file->weights.count + 1, sizeof(hx_memory *)),
      .mapped = hx_borrow(cpu, file->weight_bytes.at, file->weight_bytes.count),
  };
  if (!binding->images || !binding->kernels || !binding->is_refused || !binding->weights ||
      !binding->uploaded)
    return hx_out_of_memory(error);
  for (size_t i = 0; i < hx_function_count(file); i++)
    HX_TRY(scan_code(binding, hx_function_view(file, i).plans.at + plan, slots, may_refuse, error));
  /* Each refused kernel costs a round trip to the host, so past half the CPU alone is faster. */
  if (binding->refused_count > binding->loaded_count)
    return hx_fail(error, HEXIR_UNAVAILABLE, "%s", binding->first_refusal.message);
  if (device == cpu) return HEXIR_OK;
  pin_streamed(binding);
  hx_queues queues = {.cpu = cpu, .threads = 1};
  hexir_status status = hx_queues_finish(&queues, upload_weights(binding, &queues, error), error);
  hx_queues_close(&queues, status == HEXIR_OK);
  return status;
}

void hx_binding_unload(hx_binding *binding) {
  for (size_t i = 0; binding->images && i < binding->file->images.count; i++)
    if (binding->images[i].program) binding->device->driver->unload(binding->images[i].program);
  for (size_t i = 0; binding->uploaded && i < binding->file->weights.count; i++)
    hx_release(binding->uploaded[i]);
  if (binding->pinned) binding->device->driver->unpin(binding->device, binding->pinned);
  free((void *)binding->uploaded);
  free(binding->weights);
  free(binding->is_refused);
  free((void *)binding->kernels);
  free(binding->images);
  *binding = (hx_binding){0};
}
