#include <inttypes.h>
#include <stdio.h>

#include "base/dtype.h"
#include "module/bytecode.h"
#include "tools/inspect.h"

static void print_register(const hx_file *file, const hx_plan_record *plan, uint32_t number) {
  size_t dimensions = file->dimensions.count;
  if (number < dimensions)
    fputs(hx_text(file, file->dimensions.at[number].name), stdout);
  else if (number - dimensions < plan->constants.count)
    printf("%" PRId64, file->constants.at[plan->constants.first + number - dimensions]);
  else
    printf("r%u", number);
}

static void print_string(const hx_file *file, const hx_plan_record *plan, const char *text) {
  putchar('"');
  for (hx_message_part part; hx_next_part(&text, plan->register_count, &part);) {
    printf("%.*s", part.length, part.text);
    if (part.shows_register) print_register(file, plan, part.shown);
  }
  putchar('"');
}

static void print_operand(const hx_file *file, const hx_plan_record *plan, char kind,
                          uint32_t value) {
  switch (kind) {
    case 'r':
    case 'w':
      print_register(file, plan, value);
      break;
    case 'd':
      fputs(hx_text(file, file->slots.at[value]), stdout);
      break;
    case 'k':
      printf("@%s", hx_text(file, file->kernels.at[value].name));
      break;
    case 'i':
    case 'o':
      printf("'%s'", hx_text(file, (kind == 'i' ? file->inputs.at : file->results.at)[value].name));
      break;
    case 'v':
      printf("'%s'", hx_text(file, file->states.at[value].port.name));
      break;
    case 'l':
      printf("'%s'", hx_text(file, file->lengths.at[value].name));
      break;
    case 's':
      print_string(file, plan, hx_text(file, value));
      break;
    case 't':
      fputs(hx_dtypes[value].name, stdout);
      break;
    case 'j':
      printf("%u", value);
      break;
    default:
      printf("%c%u", kind, value);
  }
}

void hx_disassemble(const hx_file *file, const hx_plan_record *plan) {
  const uint32_t *code = file->code.at + plan->code.first;
  for (uint32_t at = 0; at < plan->code.count;) {
    const hx_opcode_info *opcode = &hx_opcodes[hx_opcode_of(code + at)];
    printf("%6u  %s", at++, opcode->name);
    for (const char *kind = opcode->operands; *kind; kind++) {
      printf("%s%s", kind == opcode->operands ? " " : ", ", hx_is_list(*kind) ? "[" : "");
      uint32_t items = hx_is_list(*kind) ? code[at++] : 1;
      for (uint32_t i = 0; i < items; i++) {
        if (i > 0) fputs(", ", stdout);
        print_operand(file, plan, hx_item_kind(*kind), code[at++]);
      }
      if (hx_is_list(*kind)) putchar(']');
    }
    putchar('\n');
  }
}
