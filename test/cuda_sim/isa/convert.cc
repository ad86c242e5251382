// cvt. Each conversion passes through a 64-bit integer or a double, which holds its source exactly.
#include <algorithm>
#include <cmath>
#include <limits>

#include "common/bits.h"
#include "isa/float_steps.h"

namespace sim {
namespace {

// clang-format off
template <class T> uint64_t extend(T value) { return value; }
template <class T> T truncate(uint64_t value) { return T(value); }
template <class T> T from_signed(int64_t value) { return T(value); }
template <class T> T from_unsigned(uint64_t value) { return T(value); }
double round_to_even(double value) { return std::nearbyint(value); }
double round_to_zero(double value) { return std::trunc(value); }
double round_down(double value) { return std::floor(value); }
double round_up(double value) { return std::ceil(value); }
// clang-format on

template <class T>
T saturate_integer(uint64_t bits, bool is_signed) {
  using Limits = std::numeric_limits<T>;
  if (is_signed && int64_t(bits) < 0) return std::max<int64_t>(bits, Limits::min());
  return std::min<uint64_t>(bits, Limits::max());
}

template <class T>
T saturate_float(double value, bool source_is_f64) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(value)) return source_is_f64 || kBits<T> == 64 ? T(1ull << (kBits<T> - 1)) : 0;
  if (value <= double(Limits::min())) return Limits::min();
  return value >= double(Limits::max()) ? Limits::max() : T(value);
}

enum Tf32Rounding : uint32_t { kTiesAway, kTiesEven, kTowardZero };

uint32_t round_to_tf32(uint32_t bits, uint32_t rounding) {
  constexpr uint32_t kLastPlace = 1 << 13;
  if (std::isnan(bit_cast<float>(bits))) return 0x7fffffff & -kLastPlace;
  if (rounding == kTiesAway) bits += kLastPlace / 2;
  if (rounding == kTiesEven) bits += kLastPlace / 2 - !(bits & kLastPlace);
  return bits & -kLastPlace;
}

Register extended_source(Decoder &d, Type from) {
  Register value = d.source(1, from);
  if (from.bits == 64) return value;
  return d.compute(SIM_HANDLER(by_integer_or_byte_type, from, extend), {value});
}

Register integer_to_integer(Decoder &d, Type to, Type from) {
  Register value = extended_source(d, from);
  if (d.take("sat")) {
    return d.compute(SIM_HANDLER(by_integer_or_byte_type, to, saturate_integer),
                     {value, d.constant(from.kind == Type::kSigned)});
  }
  if (to.bits == 64) return value;
  return d.compute(SIM_HANDLER(by_integer_or_byte_type, to, truncate), {value});
}

Register integer_to_float(Decoder &d, Type to, Type from) {
  Register value = extended_source(d, from);
  Handler handler = from.kind == Type::kSigned ? SIM_HANDLER(by_float_type, to, from_signed)
                                               : SIM_HANDLER(by_float_type, to, from_unsigned);
  return with_rounding(d, take_rounding(d), [&] {
    Register result = d.compute(handler, {value});
    return from_working_type(d, d.take("sat") ? clamp_to_unit(d, result, to) : result, to);
  });
}

Handler take_integer_rounding(Decoder &d) {
  constexpr Handler kHandlers[] = {lanewise<round_to_even>, lanewise<round_to_zero>,
                                   lanewise<round_down>, lanewise<round_up>};
  std::optional<unsigned> mode = d.take_any({"rni", "rzi", "rmi", "rpi"});
  return mode ? kHandlers[*mode] : nullptr;
}

Register source_as_double(Decoder &d, size_t index, Type from, bool flushes) {
  Register value = to_working_type(d, d.source(index, from), from);
  if (!(from == kF32)) return value;
  if (flushes) value = flush_subnormal(d, value, from);
  return d.compute(lanewise<convert<double, float>>, {value});
}

Register float_to_integer(Decoder &d, Type to, Type from) {
  d.take("sat");  // These conversions always saturate.
  Handler round = take_integer_rounding(d);
  if (!round) d.reject("the rounding mode is missing");
  Register whole = d.compute(round, {source_as_double(d, 1, from, d.take("ftz"))});
  return d.compute(SIM_HANDLER(by_integer_or_byte_type, to, saturate_float),
                   {whole, d.constant(from == kF64)});
}

Register float_to_float(Decoder &d, Type to, Type from) {
  Handler round_to_integer = take_integer_rounding(d);
  int rounding = take_rounding(d);
  bool flushes = d.take("ftz"), saturates = d.take("sat"), rectifies = d.take("relu");
  auto convert_source = [&](size_t index) {
    Register value = source_as_double(d, index, from, flushes);
    if (round_to_integer) value = d.compute(round_to_integer, {value});
    if (saturates) value = clamp_to_unit(d, value, kF64);
    if (rectifies) value = clamp_negative(d, value, kF64);
    value = with_rounding(d, rounding, [&] {
      return to == kF32 ? d.compute(lanewise<convert<float, double>>, {value})
                        : from_working_type(d, value, to);
    });
    return flushes && to == kF32 ? flush_subnormal(d, value, to) : value;
  };
  Register first = convert_source(1);
  if (!to.packed) return first;
  d.require_target(80);
  return pack_halves(d, convert_source(2), first);
}

Register float_to_tf32(Decoder &d, Type, Type) {
  unsigned rounding = d.take_one({"rna", "rn", "rz"});
  if (rounding != kTiesAway) d.require_target(90);
  return d.compute(lanewise<round_to_tf32>, {d.source(1, kF32), d.constant(rounding)});
}

// sm_80 converts bf16 only from f32, and back only from PTX 7.1 on.
void check_bf16_support(Decoder &d, Type to, Type from) {
  if (to.kind == Type::kBrainFloat && !(from == kF32)) d.require_target(90, 78);
  if (from.kind == Type::kBrainFloat) d.require_target(to == kF32 ? 80 : 90, to == kF32 ? 71 : 78);
}

void decode_cvt(Decoder &d) {
  Type to = d.take_type();
  Type from = d.take_type();
  check_bf16_support(d, to, from);
  auto conversion = from.is_integer() ? (to.is_integer() ? integer_to_integer : integer_to_float)
                                      : (to.is_integer() ? float_to_integer : float_to_float);
  if (to.kind == Type::kTensorFloat) conversion = float_to_tf32;
  d.assign_result(to, conversion(d, to, from));
}

}  // namespace

Rules convert_rules() { return {{"cvt", decode_cvt}}; }

}  // namespace sim
