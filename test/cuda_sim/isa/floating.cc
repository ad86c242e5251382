// Floating-point arithmetic. A mul and an add are never fused, though ptxas may fuse them.
#include <cmath>
#include <limits>

#include "isa/float_steps.h"

namespace sim {
namespace {

// clang-format off
template <class T> T add(T a, T b) { return a + b; }
template <class T> T subtract(T a, T b) { return a - b; }
template <class T> T multiply(T a, T b) { return a * b; }
template <class T> T divide(T a, T b) { return a / b; }
template <class T> T multiply_add(T a, T b, T c) { return std::fma(a, b, c); }
template <class T> T negate(T a) { return -a; }
template <class T> T magnitude(T a) { return std::abs(a); }
template <class T> T with_sign_of(T sign, T a) { return std::copysign(a, sign); }
template <class T> T reciprocal(T a) { return 1 / a; }
template <class T> T root(T a) { return std::sqrt(a); }
template <class T> T reciprocal_root(T a) { return 1 / std::sqrt(double(a)); }
template <class T> T exponential(T a) { return std::exp2(a); }
template <class T> T logarithm(T a) { return std::log2(a); }
template <class T> T sine(T a) { return std::sin(a); }
template <class T> T cosine(T a) { return std::cos(a); }
template <class T> T hyperbolic_tangent(T a) { return std::tanh(a); }
// clang-format on

// Both order -0 below +0, and prefer a number to a NaN.
template <class T>
T minimum(T a, T b) {
  return a < b || b != b || (a == b && std::copysign(T(1), a) < 0) ? a : b;
}

template <class T>
T maximum(T a, T b) {
  return a > b || b != b || (a == b && std::copysign(T(1), a) > 0) ? a : b;
}

template <class T>
T minimum_or_nan(T a, T b) {
  return a != a || b != b ? std::numeric_limits<T>::quiet_NaN() : minimum(a, b);
}

template <class T>
T maximum_or_nan(T a, T b) {
  return a != a || b != b ? std::numeric_limits<T>::quiet_NaN() : maximum(a, b);
}

// In forms like add.f32.f16, all sources but the last have the second type.
std::vector<Register> float_sources(Decoder &d, Type type, size_t count) {
  if (!(type == kF32 && d.has_float_sources())) return d.sources(count, type);
  d.require_target(100);
  Type narrow = d.take_type();
  std::vector<Register> values;
  for (size_t index = 1; index < count; ++index) {
    Register widened = to_working_type(d, d.source(index, narrow), narrow);
    values.push_back(d.compute(lanewise<convert<float, double>>, {widened}));
  }
  values.push_back(d.source(count, type));
  return values;
}

void decode_arithmetic(Decoder &d, Type type, Handler handler, size_t input_count) {
  int rounding = take_rounding(d);
  bool flushes = d.take("ftz"), saturates = d.take("sat"), rectifies = d.take("relu");
  std::vector<Register> inputs = float_sources(d, type, input_count);
  auto compute_part = [&](unsigned part) {
    std::vector<Register> values;
    for (Register input : inputs) {
      Register value = to_working_type(d, input, type, part);
      values.push_back(flushes ? flush_subnormal(d, value, type) : value);
    }
    Register result = with_rounding(d, rounding, [&] { return d.compute(handler, values); });
    if (flushes) result = flush_subnormal(d, result, type);
    if (saturates) result = clamp_to_unit(d, result, type);
    if (rectifies) result = clamp_negative(d, result, type);
    return from_working_type(d, result, type);
  };
  Register low = compute_part(0);
  auto pack = type.is_half() ? pack_halves : pack_singles;
  d.assign_result(type, type.packed ? pack(d, low, compute_part(1)) : low);
}

// `check` sees the instruction first, to take its special modifiers or refuse its type.
#define SIM_FLOAT_RULE(function, check)                                    \
  [](Decoder &d) {                                                         \
    Type type = d.take_type();                                             \
    check(d, type);                                                        \
    decode_arithmetic(d, type, SIM_HANDLER(by_float_type, type, function), \
                      arity(function<float>));                             \
  }

void any_float(Decoder &, Type) {}

void late_for_bf16(Decoder &d, Type type) {
  if (type.kind == Type::kBrainFloat) d.require_target(90, 78);
}

void approximate(Decoder &d, Type type) {
  d.take_one({"approx"});
  late_for_bf16(d, type);
}

void rounded_or_approximate(Decoder &d, Type type) {
  d.take_any({"approx", "full"});
  if (type.is_half()) d.reject("this type is not allowed here");
}

template <bool kMaximum>
void decode_extremum(Decoder &d) {
  Type type = d.take_type();
  bool keeps_nan = d.take("NaN");
  if (keeps_nan || type.is_half()) d.require_target(80);
  if (keeps_nan && type == kF64) d.reject("this type is not allowed here");
  Handler plain = kMaximum ? SIM_HANDLER(by_float_type, type, maximum)
                           : SIM_HANDLER(by_float_type, type, minimum);
  Handler or_nan = kMaximum ? SIM_HANDLER(by_float_type, type, maximum_or_nan)
                            : SIM_HANDLER(by_float_type, type, minimum_or_nan);
  Handler handler = keeps_nan ? or_nan : plain;
  if (d.operand_count() != 4) return decode_arithmetic(d, type, handler, 2);
  d.require_target(100, 88);
  std::vector<Register> inputs = d.sources(3, kF32);
  d.assign_result(kF32,
                  d.compute(handler, {d.compute(handler, {inputs[0], inputs[1]}), inputs[2]}));
}

}  // namespace

Rules float_rules() {
  return {
      {"add", SIM_FLOAT_RULE(add, late_for_bf16)},
      {"sub", SIM_FLOAT_RULE(subtract, late_for_bf16)},
      {"mul", SIM_FLOAT_RULE(multiply, late_for_bf16)},
      {"fma", SIM_FLOAT_RULE(multiply_add, any_float)},
      {"mad", SIM_FLOAT_RULE(multiply_add, any_float)},
      {"neg", SIM_FLOAT_RULE(negate, any_float)},
      {"abs", SIM_FLOAT_RULE(magnitude, any_float)},
      {"copysign", SIM_FLOAT_RULE(with_sign_of, any_float)},
      {"min", decode_extremum<false>},
      {"max", decode_extremum<true>},
      {"div", SIM_FLOAT_RULE(divide, rounded_or_approximate)},
      {"rcp", SIM_FLOAT_RULE(reciprocal, rounded_or_approximate)},
      {"sqrt", SIM_FLOAT_RULE(root, rounded_or_approximate)},
      {"rsqrt", SIM_FLOAT_RULE(reciprocal_root, approximate)},
      {"ex2", SIM_FLOAT_RULE(exponential, approximate)},
      {"lg2", SIM_FLOAT_RULE(logarithm, approximate)},
      {"sin", SIM_FLOAT_RULE(sine, approximate)},
      {"cos", SIM_FLOAT_RULE(cosine, approximate)},
      {"tanh", SIM_FLOAT_RULE(hyperbolic_tangent, approximate)},
  };
}

}  // namespace sim
