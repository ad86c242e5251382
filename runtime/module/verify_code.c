/* Checks a plan's bytecode, so that the interpreter can take every operand on trust. */
#include <stdlib.h>

#include "base/dtype.h"
#include "module/bytecode.h"
#include "module/file.h"

typedef struct {
  const hx_file *file;
  const hx_plan_record *plan;
  const uint32_t *code;
  bool *starts_instruction; /* For each word. */
} verifier;

static bool is_operand(const verifier *v, char kind, uint32_t value) {
  switch (kind) {
    case 'r':
      return value < v->plan->register_count;
    case 'w':
      return value < v->plan->register_count &&
             value >= v->file->dimensions.count + v->plan->constants.count;
    case 'b':
      return value < v->plan->buffer_count;
    case 'a':
      return value < v->plan->arenas.count;
    case 'j':
      return value < v->plan->code.count && v->starts_instruction[value];
    case 'c':
      return value < v->file->weights.count;
    case 'd':
      return value < v->file->slots.count;
    case 'i':
      return value < v->file->inputs.count;
    case 'o':
      return value < v->file->results.count;
    case 'v':
      return value < v->file->states.count;
    case 'l':
      return value < v->file->lengths.count;
    case 'k':
      return value < v->file->kernels.count;
    case 's':
      return value < v->file->strings.count;
    case 't':
      return value < HX_DTYPE_COUNT;
    default:
      return false;
  }
}

static bool has_good_operands(const verifier *v, const uint32_t *instruction) {
  uint32_t length = hx_length_of(instruction);
  uint32_t at = 1;
  for (const char *kind = hx_opcodes[hx_opcode_of(instruction)].operands; *kind; kind++) {
    if (at == length) return false;
    uint32_t items = hx_is_list(*kind) ? instruction[at++] : 1;
    if (items > length - at) return false;
    for (; items > 0; items--)
      if (!is_operand(v, hx_item_kind(*kind), instruction[at++])) return false;
  }
  return at == length;
}

static bool operands_agree(const verifier *v, const uint32_t *instruction) {
  const uint32_t *operands = instruction + 1;
  switch (hx_opcode_of(instruction)) {
    case HX_OP_LOAD:
      return hx_dtypes[operands[2]].kind != 'f';
    case HX_OP_SWAP: {
      const hx_arena_record *arenas = v->file->arenas.at + v->plan->arenas.first;
      return arenas[operands[0]].slot == arenas[operands[1]].slot;
    }
    case HX_OP_NEXT_STATE:
      return !hx_state_grows(&v->file->states.at[operands[1]]);
    case HX_OP_RESULT:
      return operands[3] == v->file->results.at[operands[1]].axes.count;
    case HX_OP_PRINT:
      return operands[2] <= HEXIR_MAX_RANK;
    case HX_OP_DISPATCH: {
      const hx_dispatch_operands *dispatch = (const hx_dispatch_operands *)operands;
      const hx_kernel_record *kernel = &v->file->kernels.at[dispatch->kernel];
      return dispatch->buffer_count == kernel->buffer_count &&
             dispatch->buffers[dispatch->buffer_count] == kernel->size_count;
    }
    default:
      return true;
  }
}

static hexir_status find_instructions(const verifier *v, hexir_error *error) {
  uint32_t size = v->plan->code.count;
  hx_opcode last = HX_OPCODE_COUNT;
  hx_opcode first_unknown = hx_file_header(v->file)->version == 1 ? HX_OP_STATE : HX_OPCODE_COUNT;
  for (uint32_t at = 0; at < size; at += hx_length_of(v->code + at)) {
    last = hx_opcode_of(v->code + at);
    uint32_t length = hx_length_of(v->code + at);
    if (last >= first_unknown) return hx_damaged(error, "unknown opcode %d at word %u", last, at);
    if (length == 0 || length > size - at)
      return hx_damaged(error, "the instruction at word %u overruns the bytecode", at);
    v->starts_instruction[at] = true;
  }
  return last == HX_OP_RETURN ? HEXIR_OK : hx_damaged(error, "its bytecode ends without RETURN");
}

static hexir_status check_instructions(const verifier *v, hexir_error *error) {
  HX_TRY(find_instructions(v, error));
  for (uint32_t at = 0; at < v->plan->code.count; at += hx_length_of(v->code + at))
    if (!has_good_operands(v, v->code + at) || !operands_agree(v, v->code + at))
      return hx_damaged(error, "%s at word %u has a bad operand",
                        hx_opcodes[hx_opcode_of(v->code + at)].name, at);
  return HEXIR_OK;
}

hexir_status hx_verify_code(const hx_file *file, const hx_plan_record *plan, hexir_error *error) {
  bool *starts = calloc((size_t)plan->code.count + 1, sizeof *starts);
  if (!starts) return hx_out_of_memory(error);
  verifier v = {file, plan, file->code.at + plan->code.first, starts};
  hexir_status status = check_instructions(&v, error);
  free(starts);
  return status;
}
