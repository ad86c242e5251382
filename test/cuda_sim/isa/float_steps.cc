#include "isa/float_steps.h"

#include <cfenv>

#include "isa/half.h"

namespace sim {
namespace {

template <class Format>
double widen(uint32_t bits, uint32_t shift) {
  return Format::decode(bits >> shift);
}

uint32_t pack(uint16_t low, uint16_t high) { return uint32_t(high) << 16 | low; }
uint64_t pack_words(uint32_t low, uint32_t high) { return uint64_t(high) << 32 | low; }
uint32_t word_of(uint64_t pair, uint32_t part) { return pair >> 32 * part; }

template <class T>
T flush_below(T value, float smallest_normal) {
  return std::abs(value) < smallest_normal ? std::copysign(T(0), value) : value;
}

template <class T>
T saturate(T value) {
  return value > 0 ? std::min(value, T(1)) : 0;
}

template <class T>
T rectify(T value) {
  return value <= 0 ? 0 : value;
}

void set_rounding(Warp &, const Op &op, Mask) { std::fesetround(int(op.immediate)); }

void emit_rounding(Decoder &d, int mode) {
  Op op{set_rounding};
  op.immediate = mode;
  d.emit(op);
}

}  // namespace

Register to_working_type(Decoder &d, Register value, Type type, unsigned part) {
  if (!type.is_half()) {
    return type.packed ? d.compute(lanewise<word_of>, {value, d.constant(part)}) : value;
  }
  Handler handler = type.kind == Type::kFloat ? lanewise<widen<Half>> : lanewise<widen<BrainFloat>>;
  return d.compute(handler, {value, d.constant(16 * part)});
}

Register from_working_type(Decoder &d, Register value, Type type) {
  if (!type.is_half()) return value;
  bool is_f16 = type.kind == Type::kFloat;
  return d.compute(is_f16 ? lanewise<Half::encode> : lanewise<BrainFloat::encode>, {value});
}

Register pack_halves(Decoder &d, Register low, Register high) {
  return d.compute(lanewise<pack>, {low, high});
}

Register pack_singles(Decoder &d, Register low, Register high) {
  return d.compute(lanewise<pack_words>, {low, high});
}

Register flush_subnormal(Decoder &d, Register value, Type type) {
  if (type == kF64) return value;
  float smallest_normal = type.is_half() && type.kind == Type::kFloat ? 0x1p-14f : 0x1p-126f;
  return d.compute(SIM_HANDLER(by_float_type, type, flush_below),
                   {value, d.constant(bit_cast<uint32_t>(smallest_normal))});
}

Register clamp_to_unit(Decoder &d, Register value, Type type) {
  return d.compute(SIM_HANDLER(by_float_type, type, saturate), {value});
}

Register clamp_negative(Decoder &d, Register value, Type type) {
  d.require_target(80);
  return d.compute(SIM_HANDLER(by_float_type, type, rectify), {value});
}

int take_rounding(Decoder &d) {
  constexpr int kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  return kModes[d.take_any({"rn", "rz", "rm", "rp"}).value_or(0)];
}

Register with_rounding(Decoder &d, int mode, const std::function<Register()> &steps) {
  if (mode == FE_TONEAREST) return steps();
  emit_rounding(d, mode);
  Register result = steps();
  emit_rounding(d, FE_TONEAREST);
  return result;
}

}  // namespace sim
