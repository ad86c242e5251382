/* An instruction is a run of 32-bit words:   | opcode: 8 | length in words: 24 | operands... |
 * A list operand is its length, then its items. */
#ifndef HX_MODULE_BYTECODE_H
#define HX_MODULE_BYTECODE_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
#define HX_OPCODE(name, number, operands) HX_OP_##name = (number),
#include "module/opcodes.def"
#undef HX_OPCODE
  HX_OPCODE_COUNT
} hx_opcode;

typedef struct {
  const char *name;
  const char *operands; /* A letter each; opcodes.def has the key. */
} hx_opcode_info;

extern const hx_opcode_info hx_opcodes[HX_OPCODE_COUNT];

static inline hx_opcode hx_opcode_of(const uint32_t *instruction) {
  return (hx_opcode)(*instruction & 0xFF);
}

static inline uint32_t hx_length_of(const uint32_t *instruction) { return *instruction >> 8; }

static inline bool hx_is_list(char kind) { return kind >= 'A' && kind <= 'Z'; }

static inline char hx_item_kind(char kind) { return (char)(kind | ('a' - 'A')); }

/* Part of the message of a REQUIRE: some text, then perhaps a register whose value is shown. */
typedef struct {
  const char *text;
  int length;
  bool shows_register;
  uint32_t shown;
} hx_message_part;

/* Takes the first part off `*message`. False at its end. */
bool hx_next_part(const char **message, uint32_t register_count, hx_message_part *part);

/* The operands of DISPATCH. The sizes follow the buffers, as a second list. */
typedef struct {
  uint32_t kernel, slot, nodes, flops, grid[3], buffer_count, buffers[];
} hx_dispatch_operands;

typedef struct {
  uint32_t buffer, weight, arena, offset;
} hx_stream_operands;

#endif
