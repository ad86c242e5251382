#include "hal/vulkan/spirv.h"

enum { MAGIC = 0x07230203, HEADER_WORDS = 5 };
enum { OP_EXECUTION_MODE = 16, OP_CAPABILITY = 17, OP_VARIABLE = 59, OP_DECORATE = 71 };
enum { DECORATION_BINDING = 33, STORAGE_UNIFORM_CONSTANT = 0, CAPABILITY_ROUNDS_TO_EVEN = 4467 };
enum { MODE_LOCAL_SIZE = 17, MODE_EXACT_FLOATS = 4461, MODE_ROUNDS_TO_EVEN = 4462 };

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

static bool is_mode(const uint32_t *instruction, uint32_t mode) {
  return is_op(instruction, OP_EXECUTION_MODE, 4) && instruction[2] == mode;
}

static bool is_rounding(const uint32_t *instruction) {
  return is_mode(instruction, MODE_ROUNDS_TO_EVEN) ||
         (is_op(instruction, OP_CAPABILITY, 2) && instruction[1] == CAPABILITY_ROUNDS_TO_EVEN);
}

hexir_status hx_vulkan_read_spirv(const hx_image *image, const hx_vulkan_features *features,
                                  hx_vulkan_demands *demands, hexir_error *error) {
  const uint32_t *words = (const uint32_t *)image->bytes, *end = words + image->size / 4;
  if (image->size % 4 != 0 || end - words < HEADER_WORDS || *words != MAGIC)
    return hx_fail(error, HEXIR_BAD_MODULE, "the module's code for Vulkan is not SPIR-V");
  for (const uint32_t *at = words + HEADER_WORDS; at < end; at += length_of(at)) {
    if (length_of(at) == 0 || length_of(at) > end - at)
      return hx_fail(error, HEXIR_BAD_MODULE, "the module's SPIR-V is cut short");
    if (is_op(at, OP_CAPABILITY, 2) && !is_rounding(at) && !demands->lack)
      demands->lack = hx_vulkan_lack(features, at[1]);
    if (is_mode(at, MODE_EXACT_FLOATS) && !demands->lack)
      demands->lack = hx_vulkan_lack(features, HX_VULKAN_EXACT_FLOATS + at[3]);
    if (is_mode(at, MODE_ROUNDS_TO_EVEN) &&
        hx_vulkan_lack(features, HX_VULKAN_ROUNDS_TO_EVEN + at[3]))
      demands->cannot_round = true;
    if (is_mode(at, MODE_LOCAL_SIZE)) demands->threads = at[3];
    if (is_op(at, OP_VARIABLE, 4) && at[3] == STORAGE_UNIFORM_CONSTANT)
      mark_texture(words + HEADER_WORDS, at, demands);
  }
  return HEXIR_OK;
}

size_t hx_vulkan_drop_rounding(uint32_t *words, size_t size) {
  size_t kept = HEADER_WORDS;
  for (size_t at = HEADER_WORDS, length = 0; at < size / 4; at += length) {
    length = length_of(words + at);
    if (is_rounding(words + at)) continue;
    memmove(words + kept, words + at, length * 4);
    kept += length;
  }
  return kept * 4;
}
