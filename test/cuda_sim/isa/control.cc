// Branches, calls and the ends of threads.
#include <algorithm>

#include "isa/decoder.h"

namespace sim {
namespace {

void emit_branch(Decoder &d, unsigned label, Register only_if = kNoRegister) {
  Op op{nullptr, Flow::kBranch};
  op.immediate = label;
  op.guard = only_if;
  d.emit(op);
}

void trap(Warp &warp, const Op &op, Mask active) {
  violate(Status(op.immediate), "thread ", warp.thread(__builtin_ctz(active)),
          op.immediate == kAssert ? " failed an assertion" : " trapped");
}

void emit_trap(Decoder &d, Status status) {
  Op op{trap};
  op.immediate = status;
  d.emit(op);
}

void decode_bra(Decoder &d) {
  d.take("uni");
  emit_branch(d, d.builder.label(d.operand(0).name, d.line()));
}

bool equal(uint32_t a, uint32_t b) { return a == b; }

void decode_brx(Decoder &d) {
  d.take_one({"idx"});
  d.take("uni");
  Register index = d.source(0, kB32);
  unsigned entry = 0;
  for (const Operand &target : d.builder.jump_table(d.operand(1).name, d.line())) {
    Register chosen = d.compute(lanewise<equal>, {index, d.constant(entry++)});
    emit_branch(d, d.builder.label(target.name, d.line()), chosen);
  }
  emit_trap(d, kLaunchFailed);
}

void decode_exit(Decoder &d) { d.emit({nullptr, Flow::kExit}); }

void decode_ret(Decoder &d) {
  d.take("uni");
  if (!d.builder.in_device_function()) return decode_exit(d);
  emit_branch(d, d.builder.return_label());
}

const ptx::Function &find_callee(Decoder &d, const std::string &name) {
  for (const ptx::Function &function : d.builder.module().functions) {
    if (function.name == name && function.body && !function.is_kernel) return function;
  }
  d.reject("the module does not define the function ", name);
}

// call (results), callee, (arguments); either list may be absent.
void decode_call(Decoder &d) {
  d.take("uni");
  size_t callee_index = d.operand(0).kind == Operand::kList ? 1 : 0;
  const std::string &name = d.operand(callee_index).name;
  if (name == "__assertfail") return emit_trap(d, kAssert);
  const ptx::Function &callee = find_callee(d, name);

  std::vector<Symbol> arguments;
  for (size_t index = 0; index < d.operand_count(); ++index) {
    for (const Operand &argument : d.operand(index).elements) {
      arguments.push_back(d.symbol(argument));
      if (arguments.back().space != Space::kLocal) d.reject("arguments must be .param variables");
    }
  }
  if (arguments.size() != callee.results.size() + callee.parameters.size()) {
    d.reject("the arguments do not match ", name);
  }
  // The branch into the body carries the call's guard; other lanes jump over it.
  unsigned body = d.builder.new_label(), after = d.builder.new_label();
  emit_branch(d, body);
  emit_branch(d, after);
  d.builder.kernel().ops.back().guard = kNoRegister;
  d.builder.place_label(body);
  d.builder.inline_body(callee, arguments);
  d.builder.place_label(after);
}

}  // namespace

Rules control_rules() {
  return {
      {"bra", decode_bra},   {"brx", decode_brx},
      {"call", decode_call}, {"ret", decode_ret},
      {"exit", decode_exit}, {"trap", [](Decoder &d) { emit_trap(d, kLaunchFailed); }},
  };
}

}  // namespace sim
