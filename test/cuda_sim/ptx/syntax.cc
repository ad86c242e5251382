#include "ptx/syntax.h"

#include <unordered_map>

#include "common/bits.h"

namespace sim::ptx {

std::optional<Type> type_named(std::string_view name) {
  static const std::unordered_map<std::string_view, Type> kTypes = {
      {"b8", {Type::kBits, 8}},
      {"b16", kB16},
      {"b32", kB32},
      {"b64", kB64},
      {"u8", {Type::kUnsigned, 8}},
      {"u16", {Type::kUnsigned, 16}},
      {"u32", {Type::kUnsigned, 32}},
      {"u64", {Type::kUnsigned, 64}},
      {"s8", {Type::kSigned, 8}},
      {"s16", {Type::kSigned, 16}},
      {"s32", {Type::kSigned, 32}},
      {"s64", {Type::kSigned, 64}},
      {"u16x2", {Type::kUnsigned, 32, true}},
      {"s16x2", {Type::kSigned, 32, true}},
      {"f16", kF16},
      {"f32", kF32},
      {"f64", kF64},
      {"f16x2", {Type::kFloat, 32, true}},
      {"f32x2", {Type::kFloat, 64, true}},
      {"bf16", {Type::kBrainFloat, 16}},
      {"bf16x2", {Type::kBrainFloat, 32, true}},
      {"tf32", {Type::kTensorFloat, 32}},
      {"pred", kPred},
  };
  auto found = kTypes.find(name);
  return found == kTypes.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Space> space_named(std::string_view name) {
  if (name == "reg") return Space::kRegister;
  if (name == "global") return Space::kGlobal;
  if (name == "const") return Space::kConstant;
  if (name == "shared" || name == "shared::cta") return Space::kShared;
  if (name == "local") return Space::kLocal;
  if (name == "param" || name == "param::entry" || name == "param::func") return Space::kParameter;
  return std::nullopt;
}

uint64_t literal_bits(const Operand &literal, Type type) {
  if (type == kPred) return literal.value != 0;
  if (literal.kind == Operand::kDouble && type.bits == 32) {
    return bit_cast<uint32_t>(float(bit_cast<double>(literal.value)));
  }
  if (literal.kind == Operand::kSingle && type == kF64) {
    return bit_cast<uint64_t>(double(bit_cast<float>(uint32_t(literal.value))));
  }
  return literal.value;
}

}  // namespace sim::ptx
