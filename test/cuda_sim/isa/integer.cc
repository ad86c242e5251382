// Integer arithmetic. Sums and products wrap; the library is built with -fwrapv.
#include <algorithm>
#include <limits>

#include "isa/decoder.h"

namespace sim {
namespace {

// Twice as wide as T.
template <class T>
using Wide =
    std::conditional_t<std::is_signed_v<T>,
                       std::conditional_t<sizeof(T) == 8, __int128_t,
                                          std::conditional_t<sizeof(T) == 4, int64_t, int32_t>>,
                       std::conditional_t<sizeof(T) == 8, __uint128_t,
                                          std::conditional_t<sizeof(T) == 4, uint64_t, uint32_t>>>;

// clang-format off
template <class T> T add(T a, T b) { return a + b; }
template <class T> T subtract(T a, T b) { return a - b; }
template <class T> T negate(T a) { return -a; }
template <class T> T magnitude(T a) { return a > 0 ? a : -a; }
template <class T> T minimum(T a, T b) { return std::min(a, b); }
template <class T> T maximum(T a, T b) { return std::max(a, b); }
template <class T> T multiply_low(T a, T b) { return a * b; }
template <class T> T multiply_high(T a, T b) { return Wide<T>(a) * b >> kBits<T>; }
template <class T> Wide<T> multiply_wide(T a, T b) { return Wide<T>(a) * b; }
template <class T> T add_distance(T a, T b, T c) { return c + (a < b ? b - a : a - b); }
template <class T> T low_24_bits(T a) { return T(a << 8) >> 8; }
// clang-format on

// PTX leaves division by zero unspecified, and it does not trap.
template <class T>
T divide(T a, T b) {
  if (b == 0) return T(-1);
  return std::is_signed_v<T> && b == T(-1) ? -a : a / b;
}

template <class T>
T modulo(T a, T b) {
  return b == 0 ? T(-1) : a - divide(a, b) * b;
}

int32_t saturate(int64_t value) { return std::clamp<int64_t>(value, INT32_MIN, INT32_MAX); }
int32_t add_saturating(int32_t a, int32_t b) { return saturate(int64_t(a) + b); }
int32_t subtract_saturating(int32_t a, int32_t b) { return saturate(int64_t(a) - b); }

template <class A, class B>
uint32_t dot_bytes(uint32_t a, uint32_t b, uint32_t sum) {
  for (unsigned shift = 0; shift < 32; shift += 8) sum += A(a >> shift) * B(b >> shift);
  return sum;
}

template <class T, T (*kFunction)(T, T)>
uint32_t on_halves(uint32_t a, uint32_t b) {
  return uint32_t(kFunction(a >> 16, b >> 16)) << 16 | uint16_t(kFunction(a, b));
}

template <bool kMaximum>
void decode_extremum(Decoder &d) {
  Type type = d.take_type();
  Handler handler = by_integer_type(type.element(), [&](auto tag) -> Handler {
    using T = decltype(tag);
    constexpr auto kFunction = kMaximum ? maximum<T> : minimum<T>;
    return type.packed ? lanewise<on_halves<T, kFunction>> : lanewise<kFunction>;
  });
  d.assign_result(type, d.compute(handler, d.sources(2, type)));
}

// The carry flag is a predicate that add.cc writes and addc reads; subtraction keeps its borrow
// there.
template <class T>
T with_carry(T a, T b, bool carry, bool subtracts) {
  return subtracts ? a - b - carry : a + b + carry;
}

template <class T>
bool carry_out(T a, T b, bool carry, bool subtracts) {
  T result = with_carry(a, b, carry, subtracts);
  return subtracts ? a < b || (carry && a == b) : result < a || (carry && result == a);
}

void decode_carrying(Decoder &d, Type type, Register a, Register b, bool carry_in, bool subtracts) {
  std::vector<Register> inputs = {a, b, carry_in ? d.builder.carry_flag() : d.constant(0),
                                  d.constant(subtracts)};
  Register result = d.compute(SIM_HANDLER(by_width, type, with_carry), inputs);
  if (d.take("cc")) {
    d.compute(SIM_HANDLER(by_width, type, carry_out), inputs);
    d.builder.kernel().ops.back().out[0] = d.builder.carry_flag();
  }
  d.assign_result(type, result);
}

template <bool kSubtracts, bool kCarryIn>
void decode_add(Decoder &d) {
  Type type = d.take_type();
  std::vector<Register> inputs = d.sources(2, type);
  if (kCarryIn || d.has("cc")) {
    return decode_carrying(d, type, inputs[0], inputs[1], kCarryIn, kSubtracts);
  }
  Handler handler = kSubtracts ? SIM_HANDLER(by_integer_type, type, subtract)
                               : SIM_HANDLER(by_integer_type, type, add);
  if (type.packed && !kSubtracts) handler = lanewise<on_halves<uint16_t, add>>;
  if (type == Type{Type::kSigned, 32} && d.take("sat")) {
    handler = kSubtracts ? lanewise<subtract_saturating> : lanewise<add_saturating>;
  }
  d.assign_result(type, d.compute(handler, inputs));
}

struct Product {
  Register value;
  Type type;
};

Product decode_product(Decoder &d) {
  enum { kLow, kHigh, kWide };
  unsigned part = d.take_one({"lo", "hi", "wide"});
  Type type = d.take_type();
  std::vector<Register> factors = {d.source(1, type), d.source(2, type)};
  if (part == kLow)
    return {d.compute(SIM_HANDLER(by_integer_type, type, multiply_low), factors), type};
  if (part == kHigh)
    return {d.compute(SIM_HANDLER(by_integer_type, type, multiply_high), factors), type};
  if (type.bits == 64) d.reject("there is no 128-bit product");
  return {d.compute(SIM_HANDLER(by_integer_type, type, multiply_wide), factors),
          {type.kind, type.bits * 2}};
}

Product decode_24_bit_product(Decoder &d) {
  d.take_one({"lo"});
  Type type = d.take_type();
  Handler narrow = SIM_HANDLER(by_integer_type, type, low_24_bits);
  std::vector<Register> factors = {d.compute(narrow, {d.source(1, type)}),
                                   d.compute(narrow, {d.source(2, type)})};
  return {d.compute(SIM_HANDLER(by_integer_type, type, multiply_low), factors), type};
}

template <Product (*kProduct)(Decoder &)>
void decode_multiply(Decoder &d) {
  auto [product, type] = kProduct(d);
  d.assign_result(type, product);
}

template <Product (*kProduct)(Decoder &), bool kCarryIn = false>
void decode_multiply_add(Decoder &d) {
  auto [product, type] = kProduct(d);
  Register addend = d.source(3, type);
  if (kCarryIn || d.has("cc")) return decode_carrying(d, type, product, addend, kCarryIn, false);
  d.assign_result(type, d.compute(SIM_HANDLER(by_integer_type, type, add), {product, addend}));
}

void decode_dp4a(Decoder &d) {
  constexpr Handler kBySigns[2][2] = {
      {lanewise<dot_bytes<uint8_t, uint8_t>>, lanewise<dot_bytes<uint8_t, int8_t>>},
      {lanewise<dot_bytes<int8_t, uint8_t>>, lanewise<dot_bytes<int8_t, int8_t>>}};
  bool a_signed = d.take_type().kind == Type::kSigned;
  bool b_signed = d.take_type().kind == Type::kSigned;
  d.assign_result(kB32, d.compute(kBySigns[a_signed][b_signed], d.sources(3, kB32)));
}

}  // namespace

Rules integer_rules() {
  return {
      {"add", decode_add<false, false>},
      {"addc", decode_add<false, true>},
      {"sub", decode_add<true, false>},
      {"subc", decode_add<true, true>},
      {"mul", decode_multiply<decode_product>},
      {"mul24", decode_multiply<decode_24_bit_product>},
      {"mad", decode_multiply_add<decode_product>},
      {"madc", decode_multiply_add<decode_product, true>},
      {"mad24", decode_multiply_add<decode_24_bit_product>},
      {"div", SIM_PLAIN_RULE(by_integer_type, divide)},
      {"rem", SIM_PLAIN_RULE(by_integer_type, modulo)},
      {"neg", SIM_PLAIN_RULE(by_integer_type, negate)},
      {"abs", SIM_PLAIN_RULE(by_integer_type, magnitude)},
      {"min", decode_extremum<false>},
      {"max", decode_extremum<true>},
      {"sad", SIM_PLAIN_RULE(by_integer_type, add_distance)},
      {"dp4a", decode_dp4a},
  };
}

}  // namespace sim
