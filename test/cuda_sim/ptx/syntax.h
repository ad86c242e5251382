// A PTX module as written. Names are not yet resolved.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "common/status.h"

namespace sim::ptx {

struct Type {
  enum Kind { kBits, kUnsigned, kSigned, kFloat, kBrainFloat, kTensorFloat, kPredicate };
  Kind kind;
  unsigned bits;        // Of the whole value: 32 for f16x2.
  bool packed = false;  // Two values of half the width.

  unsigned bytes() const { return bits / 8; }
  bool is_integer() const { return kind <= kSigned; }
  bool is_float() const { return kind >= kFloat && kind <= kTensorFloat; }
  Type element() const { return {kind, packed ? bits / 2 : bits}; }
  bool is_half() const { return is_float() && element().bits == 16; }
  bool operator==(const Type &other) const {
    return kind == other.kind && bits == other.bits && packed == other.packed;
  }
};

constexpr Type kPred{Type::kPredicate, 1};
constexpr Type kB16{Type::kBits, 16}, kB32{Type::kBits, 32}, kB64{Type::kBits, 64};
constexpr Type kF16{Type::kFloat, 16}, kF32{Type::kFloat, 32}, kF64{Type::kFloat, 64};

enum class Space { kGeneric, kRegister, kGlobal, kConstant, kShared, kLocal, kParameter };

// Both take the name without its dot.
std::optional<Type> type_named(std::string_view name);
std::optional<Space> space_named(std::string_view name);

struct Operand {
  enum Kind {
    kName,     // name + value, or !name
    kInteger,  // value
    kSingle,   // value holds an f32's bits
    kDouble,   // value holds an f64's bits
    kAddress,  // [elements]
    kList,     // {elements} or (elements)
    kPair,     // elements[0]|elements[1]
  };
  Kind kind;
  std::string name = {};
  uint64_t value = 0;
  bool negated = false;
  std::vector<Operand> elements = {};
};

struct Instruction {
  unsigned line = 0;
  std::optional<Operand> guard;
  std::string opcode;
  std::vector<std::string> modifiers;
  std::vector<Operand> operands;
};

struct Variable {
  unsigned line = 0;
  std::string name;
  Space space = Space::kRegister;
  Type type = kB32;
  unsigned alignment = 0;
  uint64_t elements = 1;        // 0 for the [] of dynamic shared memory.
  unsigned register_count = 0;  // The N of %r<N>.
  std::vector<Operand> initializer;

  uint64_t bytes() const { return elements * type.bytes(); }
};

struct Label {
  std::string name;
  std::vector<Operand> branch_targets;  // Where the label names a jump table.
};

struct Statement;
struct Scope {
  std::vector<Statement> statements;
};
struct Statement {
  std::variant<Instruction, Variable, Label, Scope> content;
};

using Dim3 = std::array<unsigned, 3>;
inline uint64_t volume(const Dim3 &size) { return uint64_t(size[0]) * size[1] * size[2]; }

struct Function {
  std::string name;
  bool is_kernel = false;
  std::vector<Variable> results, parameters;
  std::optional<Dim3> max_threads, required_threads;
  std::optional<Scope> body;
};

struct Header {
  unsigned version = 0;  // 71 is PTX 7.1.
  unsigned sm = 0;
  bool exact_chip = false;  // sm_90a runs on nothing later.
};

struct Module {
  Header header;
  std::vector<Variable> variables;
  std::vector<Function> functions;
};

template <class... Parts>
[[noreturn]] void reject(unsigned line, const Parts &...parts) {
  violate(kInvalidPtx, "PTX line ", line, ": ", concat(parts...));
}

// Reads only .version and .target, which decide whether the rest can be understood.
Header parse_header(std::string_view text);
Module parse(std::string_view text);

// A literal's bits as a value of the given type.
uint64_t literal_bits(const Operand &literal, Type type);

}  // namespace sim::ptx
