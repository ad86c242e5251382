#include "module/bytecode.h"

const hx_opcode_info hx_opcodes[HX_OPCODE_COUNT] = {
#define HX_OPCODE(name, number, operands) [number] = {#name, operands},
#include "module/opcodes.def"
#undef HX_OPCODE
};
