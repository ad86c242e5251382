#include "tools/inspect.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "hal/memory.h"
#include "module/bytecode.h"

static void print_ports(const hx_file *file, const char *title, const hx_port_record *records,
                        size_t count) {
  printf("%s:%s\n", title, count ? "" : " none");
  for (size_t i = 0; i < count; i++) {
    hexir_port port = hx_file_port(file, &records[i]);
    printf("  %s: %s\n", port.name, hx_describe_port(&port).text);
  }
}

static void print_dimensions(const hx_file *file) {
  if (file->dimensions.count > 0) puts("dimensions:");
  for (size_t i = 0; i < file->dimensions.count; i++) {
    const hx_dimension_record *dimension = &file->dimensions.at[i];
    printf("  %s: %" PRId64, hx_text(file, dimension->name), dimension->low);
    if (dimension->high == INT64_MAX)
      puts(" or more");
    else
      printf(" to %" PRId64 "\n", dimension->high);
  }
}

/* What the driver must be, as the image's own header says. */
static void print_driver_needed(const hx_image_record *image, const uint8_t *bytes) {
  enum { ELF_ABI_VERSION = 8, CUDA_12_ABI = 7 };
  if (image->format == HX_IMAGE_CUBIN && image->size > ELF_ABI_VERSION)
    printf(", needs NVIDIA driver %s", bytes[ELF_ABI_VERSION] > CUDA_12_ABI ? "R580" : "R525");
  const char *version = strstr((const char *)bytes, ".version ");
  if (image->format == HX_IMAGE_PTX && version)
    printf(" or later, needs a driver that knows PTX ISA %.3s", version + strlen(".version "));
}

static bool have_same_target(const hx_image_record *a, const hx_image_record *b) {
  return a->format == b->format && a->target == b->target;
}

static void print_images(const hx_file *file) {
  static const char *const formats[] = {"CPU code", "CUBIN", "PTX", "SPIR-V"};
  printf("code: %zu kernels\n", file->kernels.count);
  const hx_image_record *end = file->images.at + file->images.count;
  for (const hx_image_record *image = file->images.at; image < end; image++) {
    const hx_image_record *first = file->images.at;
    while (!have_same_target(first, image)) first++;
    if (first != image) continue;
    size_t kernels = 0;
    for (size_t i = 0; i < file->entries.count; i++)
      kernels += have_same_target(&file->images.at[file->entries.at[i].image], image);
    const char *format = image->format <= HX_IMAGE_SPIRV ? formats[image->format] : "unknown code";
    printf("  %s for %s", format, hx_text(file, image->target));
    print_driver_needed(image, file->image_bytes.at + image->offset);
    printf(": %zu kernels\n", kernels);
  }
}

/* What the plan of that number streams to a slot, in any function. */
static void print_streaming(const hx_file *file, size_t number, uint32_t slot) {
  bool *is_counted = calloc(file->weights.count + 1, sizeof(bool));
  uint64_t count = 0, bytes = 0, ring_bytes = 0;
  for (size_t i = 0; is_counted && i < hx_function_count(file); i++) {
    const hx_plan_record *plan = hx_function_view(file, i).plans.at + number;
    const uint32_t *code = file->code.at + plan->code.first;
    int64_t largest = 0;
    for (const uint32_t *at = code; at < code + plan->code.count; at += hx_length_of(at)) {
      if (hx_opcode_of(at) != HX_OP_STREAM) continue;
      const hx_stream_operands *stream = (const hx_stream_operands *)(at + 1);
      const hx_arena_record *ring = &file->arenas.at[plan->arenas.first + stream->arena];
      if (ring->slot != slot) continue;
      if (ring->peak_bytes > largest) largest = ring->peak_bytes;
      if (is_counted[stream->weight]) continue;
      is_counted[stream->weight] = true;
      count++;
      bytes += file->weights.at[stream->weight].size;
    }
    ring_bytes += (uint64_t)largest;
  }
  free(is_counted);
  if (count > 0)
    printf("    streams %" PRIu64 " weights, %s, through a ring of %s\n", count,
           hx_describe_bytes(bytes).text, hx_describe_bytes(ring_bytes).text);
}

static void print_plan(const hx_file *file, size_t number) {
  const hx_plan_record *plan = hx_function_view(file, 0).plans.at + number;
  const char *name = hx_text(file, plan->name);
  printf("plan%s%s:\n", *name ? " " : "", name);
  for (uint32_t i = 0; i < plan->needs.count; i++) {
    const hx_need_record *need = &file->needs.at[plan->needs.first + i];
    bool is_bounded = need->peak_bytes >= 0;
    printf("  %s: at %s %s\n", hx_text(file, file->slots.at[need->slot]),
           is_bounded ? "most" : "least",
           hx_describe_bytes((uint64_t)(is_bounded ? need->peak_bytes : need->least_bytes)).text);
    print_streaming(file, number, need->slot);
  }
}

static void print_states(const hx_file *file) {
  size_t total = 0;
  for (size_t i = 0; i < file->states.count; i++)
    total += hx_state_bytes(file, &file->states.at[i]);
  if (file->states.count > 0) printf("state: %s\n", hx_describe_bytes(total).text);
  for (size_t i = 0; i < file->states.count; i++) {
    const hx_state_record *state = &file->states.at[i];
    hexir_port port = hx_file_port(file, &state->port);
    printf("  %s: %s", port.name, hx_describe_port(&port).text);
    if (hx_state_grows(state))
      printf(", filled along axis %u up to %s", state->axis,
             hx_text(file, file->lengths.at[state->length].name));
    putchar('\n');
  }
}

static void print_metadata(const hx_file *file) {
  if (file->metadata.count > 0) puts("metadata:");
  for (size_t i = 0; i < file->metadata.count; i++)
    printf("  %s: %s\n", hx_text(file, file->metadata.at[i].key),
           hx_describe_bytes(file->metadata.at[i].size).text);
}

static void print_signature(const hx_file *file) {
  print_ports(file, "inputs", file->inputs.at, file->inputs.count);
  print_ports(file, "results", file->results.at, file->results.count);
  print_dimensions(file);
}

static void print_bytecode(const hx_file *file) {
  for (size_t i = 0; i < file->plans.count; i++) {
    const char *name = hx_text(file, file->plans.at[i].name);
    printf("bytecode%s%s:\n", *name ? " of " : "", name);
    hx_disassemble(file, &file->plans.at[i]);
  }
}

static void for_each_function(const hx_file *file, void (*print)(const hx_file *view)) {
  for (size_t i = 0; i < hx_function_count(file); i++) {
    if (hx_function_count(file) > 1) printf("entry %s\n", hx_function_name(file, i));
    hx_file view = hx_function_view(file, i);
    print(&view);
  }
}

void hx_inspect(const hx_file *file) {
  printf("format version %u, %s, of which weights %s\n", hx_file_header(file)->version,
         hx_describe_bytes(file->size).text, hx_describe_bytes(file->weight_bytes.count).text);
  for_each_function(file, print_signature);
  print_states(file);
  print_metadata(file);
  print_images(file);
  for (size_t i = 0; i < hx_function_view(file, 0).plans.count; i++) print_plan(file, i);
  for_each_function(file, print_bytecode);
}
