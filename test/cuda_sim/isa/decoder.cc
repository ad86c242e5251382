#include "isa/decoder.h"

#include <algorithm>

namespace sim {
namespace {

Rules rules_with(Rules arithmetic) {
  for (auto family : {atomic_rules, async_copy_rules, bit_rules, collective_rules, compare_rules,
                      control_rules, convert_rules, move_rules, tensor_core_rules, texture_rules}) {
    arithmetic.merge(family());
  }
  return arithmetic;
}

bool is_sink(const Operand &operand) { return operand.name == "_"; }
bool logical_not(bool value) { return !value; }

}  // namespace

void Decoder::decode() {
  static const Rules kForFloats = rules_with(float_rules());
  static const Rules kForOthers = rules_with(integer_rules());
  const Rules &rules = has_float_sources() ? kForFloats : kForOthers;
  auto rule = rules.find(instruction_.opcode);
  if (rule == rules.end()) reject("unknown instruction");
  rule->second(*this);
  if (!modifiers_.empty()) reject("unknown modifier .", modifiers_.front());
}

std::string Decoder::spelling() const {
  std::string text = instruction_.opcode;
  for (const std::string &modifier : instruction_.modifiers) text += "." + modifier;
  return text;
}

void Decoder::require_target(unsigned sm, unsigned ptx_version) const {
  const ptx::Header &header = builder.module().header;
  if (header.sm < sm) reject("needs .target sm_", sm, " or later");
  if (header.version < ptx_version) {
    reject("needs .version ", ptx_version / 10, ".", ptx_version % 10, " or later");
  }
}

bool Decoder::has(std::string_view modifier) const {
  return std::count(modifiers_.begin(), modifiers_.end(), modifier);
}

bool Decoder::take(std::string_view modifier) {
  auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::optional<unsigned> Decoder::take_any(std::initializer_list<std::string_view> choices) {
  for (const std::string_view &choice : choices) {
    if (take(choice)) return &choice - choices.begin();
  }
  return std::nullopt;
}

unsigned Decoder::take_one(std::initializer_list<std::string_view> choices) {
  if (std::optional<unsigned> taken = take_any(choices)) return *taken;
  std::string expected;
  for (std::string_view choice : choices) expected += concat(" .", choice);
  reject("only these forms are simulated:", expected);
}

Type Decoder::take_type() {
  for (std::string modifier : modifiers_) {
    if (std::optional<Type> type = ptx::type_named(modifier)) {
      take(modifier);
      if (type->kind == Type::kBrainFloat || type->kind == Type::kTensorFloat) require_target(80);
      if (type->packed && type->is_integer()) require_target(90, 80);
      if (type->packed && type->bits == 64) require_target(100);
      return *type;
    }
  }
  reject("a type is missing or unknown");
}

Space Decoder::take_space() {
  for (std::string modifier : modifiers_) {
    if (std::optional<Space> space = ptx::space_named(modifier)) {
      take(modifier);
      return *space;
    }
  }
  return Space::kGeneric;
}

unsigned Decoder::take_vector_length() { return take("v4") ? 4 : take("v2") ? 2 : 1; }

bool Decoder::has_float_sources() const {
  for (auto modifier = modifiers_.rbegin(); modifier != modifiers_.rend(); ++modifier) {
    if (std::optional<Type> type = ptx::type_named(*modifier)) return type->is_float();
  }
  return false;
}

const Operand &Decoder::operand(size_t index) const {
  if (index >= operand_count()) reject("too few operands");
  return instruction_.operands[index];
}

std::vector<Operand> Decoder::list(const Operand &operand, size_t length) const {
  std::vector<Operand> elements =
      operand.kind == Operand::kList ? operand.elements : std::vector{operand};
  if (elements.size() != length) reject("expected a list of ", length, " operands");
  return elements;
}

const Symbol &Decoder::symbol(const Operand &operand) const {
  if (operand.kind != Operand::kName) reject("expected a name");
  const Symbol *found = builder.find(operand.name);
  if (!found) reject("unknown name ", operand.name);
  return *found;
}

const Symbol &Decoder::register_symbol(const Operand &operand, Type type) const {
  const Symbol &reg = symbol(operand);
  bool fits = reg.type.bits >= type.bits && (reg.type == kPred) == (type == kPred);
  if (reg.space != Space::kRegister || !fits) reject(operand.name, " is no register of this type");
  return reg;
}

uint64_t Decoder::integer(size_t index) const {
  if (operand(index).kind != Operand::kInteger) reject("expected an integer literal");
  return operand(index).value;
}

Register Decoder::source(const Operand &operand, Type type) {
  if (operand.kind == Operand::kInteger || operand.kind == Operand::kSingle ||
      operand.kind == Operand::kDouble) {
    return constant(ptx::literal_bits(operand, type), type);
  }
  if (is_sink(operand)) return constant(0, type);
  if (symbol(operand).space != Space::kRegister) {
    return builder.address_of(symbol(operand), operand.value, type.bits == 64);
  }
  const Symbol &reg = register_symbol(operand, type);
  Register value = reg.location;
  if (operand.negated) return compute(lanewise<logical_not>, {value});
  bool too_wide = reg.type.bits == 64 && type.bits < 64;
  return too_wide ? compute(lanewise<convert<uint32_t, uint64_t>>, {value}) : value;
}

std::vector<Register> Decoder::sources(size_t count, Type type) {
  if (operand_count() != count + 1) reject("expected ", count + 1, " operands");
  std::vector<Register> registers;
  for (size_t index = 1; index <= count; ++index) registers.push_back(source(index, type));
  return registers;
}

Op Decoder::memory_op(Handler handler, const Operand &address, Space space, unsigned size) {
  if (address.kind != Operand::kAddress || address.elements.size() != 1) {
    reject("expected an address");
  }
  const Operand &base = address.elements[0];
  Op op{handler};
  op.immediate = base.value;
  op.space = space == Space::kParameter && builder.in_device_function() ? Space::kLocal : space;
  if (base.kind == Operand::kInteger) {
    op.in[0] = constant(0, kB64);
  } else if (const Symbol &named = symbol(base); named.space != Space::kRegister) {
    bool any_space = space == Space::kGeneric || space == Space::kParameter;
    if (!any_space && space != named.space) reject(base.name, " is in another state space");
    op.space = named.space;
    op.in[0] = builder.address_of(named, 0, true);
  } else if (named.type.bits == 64) {
    op.in[0] = named.location;
  } else {
    op.in[0] = compute(lanewise<convert<uint64_t, uint32_t>>, {Register(named.location)});
  }
  if (op.space == Space::kShared || op.space == Space::kGeneric) {
    unsigned &narrowest = builder.kernel().narrowest_shared_access;
    narrowest = std::min(narrowest, size);
  }
  return op;
}

std::array<Register, 4> Decoder::emit(Op op, size_t result_count) {
  bool needs_handler = op.flow == Flow::kNext || op.flow == Flow::kCollective;
  if (needs_handler && !op.run) reject("this type is not allowed here");
  for (size_t index = 0; index < result_count; ++index) op.out[index] = builder.temporary();
  std::fill(op.out.begin() + result_count, op.out.end(), kNoRegister);
  op.line = line();
  if (instruction_.guard) {
    if (op.guard != kNoRegister) reject("a guard is not simulated here");
    op.guard = register_symbol(*instruction_.guard, kPred).location;
    op.guard_negated = instruction_.guard->negated;
  }
  builder.kernel().ops.push_back(op);
  return op.out;
}

Register Decoder::compute(Handler handler, const std::vector<Register> &inputs) {
  Op op{handler};
  std::copy(inputs.begin(), inputs.end(), op.in.begin());
  return emit(op, 1)[0];
}

void Decoder::assign(const Operand &destination, Type type, Register value) {
  if (is_sink(destination)) return;
  const Symbol &reg = register_symbol(destination, type);
  std::vector<Op> &ops = builder.kernel().ops;
  auto last_result = [&] { return std::find(ops.back().out.begin(), ops.back().out.end(), value); };
  if (reg.type.bits == 64 && type.bits < 64) {
    value = compute(type.kind == Type::kSigned ? lanewise<convert<int64_t, int32_t>>
                                               : lanewise<convert<uint64_t, uint32_t>>,
                    {value});
  } else if (!builder.is_temporary(value) || last_result() == ops.back().out.end()) {
    value = compute(SIM_HANDLER(by_width, type, convert), {value});
  }
  *last_result() = reg.location;
}

}  // namespace sim
