// Turns one PTX instruction into operations. A rule takes the modifiers that it understands, and
// any that is left over rejects the instruction, so nothing is ever silently ignored.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "isa/builder.h"
#include "isa/lanewise.h"

namespace sim {

using ptx::kB16, ptx::kB32, ptx::kB64, ptx::kF16, ptx::kF32, ptx::kF64, ptx::kPred;
using ptx::Operand;
using ptx::Type;

class Decoder {
 public:
  Decoder(KernelBuilder &builder, const ptx::Instruction &instruction)
      : builder(builder), instruction_(instruction), modifiers_(instruction.modifiers) {}

  void decode();

  template <class... Parts>
  [[noreturn]] void reject(const Parts &...parts) const {
    ptx::reject(line(), spelling(), ": ", parts...);
  }
  void require_target(unsigned sm, unsigned ptx_version = 0) const;
  unsigned line() const { return instruction_.line; }

  bool has(std::string_view modifier) const;
  bool take(std::string_view modifier);
  // The position among `choices` of the one that was taken.
  std::optional<unsigned> take_any(std::initializer_list<std::string_view> choices);
  unsigned take_one(std::initializer_list<std::string_view> choices);
  Type take_type();
  Space take_space();
  unsigned take_vector_length();
  // Whether the last type among the modifiers, that of the sources, is a float.
  bool has_float_sources() const;

  size_t operand_count() const { return instruction_.operands.size(); }
  const Operand &operand(size_t index) const;
  // The elements of {a, b}; a plain operand is a list of one.
  std::vector<Operand> list(const Operand &operand, size_t length) const;
  const Symbol &symbol(const Operand &operand) const;
  uint64_t integer(size_t index) const;

  Register source(const Operand &operand, Type type);
  Register source(size_t index, Type type) { return source(operand(index), type); }
  // Operands 1 to `count`.
  std::vector<Register> sources(size_t count, Type type);
  Register constant(uint64_t bits, Type type = kB32) {
    return builder.constant(bits, type.bits == 64);
  }
  // An operation with its space, offset and in[0] set to access `size` bytes at `address`.
  Op memory_op(Handler handler, const Operand &address, Space space, unsigned size);

  // Emits the operation with a temporary for each of its results, and returns them.
  std::array<Register, 4> emit(Op op, size_t result_count = 0);
  Register compute(Handler handler, const std::vector<Register> &inputs);
  // Uses up `value`: it may not be read again.
  void assign(const Operand &destination, Type type, Register value);
  void assign_result(Type type, Register value) { assign(operand(0), type, value); }

  KernelBuilder &builder;

 private:
  std::string spelling() const;
  const Symbol &register_symbol(const Operand &operand, Type type) const;

  const ptx::Instruction &instruction_;
  std::vector<std::string> modifiers_;
};

// The rules for each family of instructions, by opcode.
using Rule = void (*)(Decoder &);
using Rules = std::map<std::string_view, Rule>;

// The rule of an instruction with no modifiers, whose operands all have its one type.
#define SIM_PLAIN_RULE(by, function)                                           \
  [](Decoder &d) {                                                             \
    Type type = d.take_type();                                                 \
    std::vector<Register> inputs = d.sources(arity(function<uint32_t>), type); \
    d.assign_result(type, d.compute(SIM_HANDLER(by, type, function), inputs)); \
  }

Rules atomic_rules();
Rules async_copy_rules();
Rules bit_rules();
Rules collective_rules();
Rules compare_rules();
Rules control_rules();
Rules convert_rules();
Rules float_rules();
Rules integer_rules();
Rules move_rules();
Rules tensor_core_rules();
Rules texture_rules();

}  // namespace sim
