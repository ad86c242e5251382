#include "hal/vulkan/spirv.h"

enum { MAGIC = 0x07230203, HEADER_WORDS = 5 };
enum { OP_EXECUTION_MODE = 16, OP_CAPABILITY = 17, OP_VARIABLE = 59, OP_DECORATE = 71 };
enum { DECORATION_BINDING = 33, STORAGE_UNIFORM_CONSTANT = 0, MODE_EXACT_FLOATS = 4461 };

static uint32_t length_of(const uint32_t *instruction) { return *instruction >> 16; }

static bool is_op(const uint32_t *instruction, uint32_t opcode, uint32_t least_length) {
  return (*instruction & 0xffff) == opcode && length_of(instruction) >= least_length;
}

/* Decorations come before the variables that they name. */
static void mark_texture(const uint32_t *first, const uint32_t *variable,
                         hx_vulkan_demands *demands) {
  for (const uint32_t *at = first; at < variable; at += length_of(at))
    if (is_op(at, OP_DECORATE, 4) && at[1] == variable[2] && at[2] == DECORATION_BINDING &&
        at[3] < HX_VULKAN_MAX_BINDINGS)
      demands->is_texture[at[3]] = true;
}

hexir_status hx_vulkan_read_spirv(const hx_image *image, const hx_vulkan_features *features,
                                  hx_vulkan_demands *demands, hexir_error *error) {
  const uint32_t *words = (const uint32_t *)image->bytes, *end = words + image->size / 4;
  if (image->size % 4 != 0 || end - words < HEADER_WORDS || *words != MAGIC)
    return hx_fail(error, HEXIR_BAD_MODULE, "the module's code for Vulkan is not SPIR-V");
  for (const uint32_t *at = words + HEADER_WORDS; at < end; at += length_of(at)) {
    if (length_of(at) == 0 || length_of(at) > end - at)
      return hx_fail(error, HEXIR_BAD_MODULE, "the module's SPIR-V is cut short");
    if (is_op(at, OP_CAPABILITY, 2) && !demands->lack)
      demands->lack = hx_vulkan_lack(features, at[1]);
    if (is_op(at, OP_EXECUTION_MODE, 4) && at[2] == MODE_EXACT_FLOATS && !demands->lack)
      demands->lack = hx_vulkan_lack(features, HX_VULKAN_EXACT_FLOATS + at[3]);
    if (is_op(at, OP_VARIABLE, 4) && at[3] == STORAGE_UNIFORM_CONSTANT)
      mark_texture(words + HEADER_WORDS, at, demands);
  }
  return HEXIR_OK;
}
