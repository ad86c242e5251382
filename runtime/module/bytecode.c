#include "module/bytecode.h"

#include <stdlib.h>
#include <string.h>

#define MARK '\x1f' /* On both sides of the number of a register. */

const hx_opcode_info hx_opcodes[HX_OPCODE_COUNT] = {
#define HX_OPCODE(name, number, operands) [number] = {#name, operands},
#include "module/opcodes.def"
#undef HX_OPCODE
};

bool hx_next_part(const char **message, uint32_t register_count, hx_message_part *part) {
  const char *start = *message, *mark = strchr(start, MARK);
  char *end = NULL;
  unsigned long number = mark ? strtoul(mark + 1, &end, 10) : 0;
  bool shows_register = mark && *end == MARK && number < register_count;
  size_t length = shows_register ? (size_t)(mark - start) : strlen(start);
  *part = (hx_message_part){start, (int)length, shows_register, (uint32_t)number};
  *message = shows_register ? end + 1 : start + length;
  return *start != '\0';
}
