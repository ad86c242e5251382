// Logic, shifts and bit fields.
#include <algorithm>

#include "isa/decoder.h"

namespace sim {
namespace {

constexpr uint64_t low_bits(unsigned count) { return count >= 64 ? ~0ull : (1ull << count) - 1; }

// clang-format off
template <class T> T bit_and(T a, T b) { return a & b; }
template <class T> T bit_or(T a, T b) { return a | b; }
template <class T> T bit_xor(T a, T b) { return a ^ b; }
template <class T> T is_zero(T a) { return a == 0; }
template <class T> uint32_t count_ones(T a) { return __builtin_popcountll(a); }
template <class T> uint32_t leading_zeros(T a) { return a ? __builtin_clzll(a) - (64 - kBits<T>) : kBits<T>; }
// clang-format on

// Counts above the width are clamped, not wrapped as on x86.
template <class T>
T shift_left(T a, uint32_t count) {
  return count < kBits<T> ? a << count : 0;
}

template <class T>
T shift_right(T a, uint32_t count) {
  if (std::is_signed_v<T>) return a >> std::min(count, kBits<T> - 1);
  return count < kBits<T> ? a >> count : 0;
}

template <class T>
T reverse_bits(T a) {
  T reversed = 0;
  for (unsigned bit = 0; bit < kBits<T>; ++bit) reversed = reversed << 1 | (a >> bit & 1);
  return reversed;
}

// The highest bit that differs from the sign.
template <class T>
uint32_t find_top_bit(T a, bool as_shift_amount) {
  uint64_t bits = std::is_signed_v<T> && int64_t(a) < 0 ? T(~a) : a;
  if (!bits) return ~0u;
  unsigned position = 63 - __builtin_clzll(bits);
  return as_shift_amount ? kBits<T> - 1 - position : position;
}

template <class T>
T extract_field(T a, uint8_t position, uint8_t length) {
  if (length == 0) return 0;
  uint64_t field = shift_right(a, position) & low_bits(length);
  bool negative = std::is_signed_v<T> && (shift_right(a, position + length - 1) & 1);
  return negative ? field | ~low_bits(length) : field;
}

template <class T>
T insert_field(T field, T into, uint8_t position, uint8_t length) {
  T mask = shift_left<T>(low_bits(length), position);
  return (into & ~mask) | (shift_left(field, position) & mask);
}

template <bool kLeft>
uint32_t funnel_shift(uint32_t low, uint32_t high, uint32_t count, bool wraps) {
  uint64_t both = uint64_t(high) << 32 | low;
  count = wraps ? count % 32 : std::min(count, 32u);
  return kLeft ? both << count >> 32 : both >> count;
}

// Each nibble of the selector picks a byte; its top bit asks for that byte's sign instead.
uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t selector) {
  uint64_t both = uint64_t(high) << 32 | low;
  uint32_t result = 0;
  for (unsigned index = 0; index < 4; ++index, selector >>= 4) {
    int8_t byte = both >> (selector & 7) * 8;
    result |= uint32_t(uint8_t(selector & 8 ? byte >> 7 : byte)) << index * 8;
  }
  return result;
}

uint32_t look_up_bits(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  uint32_t result = 0;
  for (unsigned row = 0; row < 8; ++row) {
    uint32_t matches = (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    result |= matches & -(table >> row & 1);
  }
  return result;
}

void decode_not(Decoder &d) {
  Type type = d.take_type();
  Register ones = d.constant(low_bits(type.bits), type);
  d.assign_result(type, d.compute(SIM_HANDLER(by_width, type, bit_xor), {d.source(1, type), ones}));
}

template <bool kLeft>
void decode_shift(Decoder &d) {
  Type type = d.take_type();
  Handler handler = kLeft ? SIM_HANDLER(by_integer_type, type, shift_left)
                          : SIM_HANDLER(by_integer_type, type, shift_right);
  d.assign_result(type, d.compute(handler, {d.source(1, type), d.source(2, kB32)}));
}

void decode_popc(Decoder &d) {
  Type type = d.take_type();
  d.assign_result(kB32, d.compute(SIM_HANDLER(by_width, type, count_ones), d.sources(1, type)));
}

void decode_clz(Decoder &d) {
  Type type = d.take_type();
  d.assign_result(kB32, d.compute(SIM_HANDLER(by_width, type, leading_zeros), d.sources(1, type)));
}

void decode_bfind(Decoder &d) {
  Type type = d.take_type();
  d.assign_result(kB32, d.compute(SIM_HANDLER(by_integer_type, type, find_top_bit),
                                  {d.source(1, type), d.constant(d.take("shiftamt"))}));
}

void decode_bfe(Decoder &d) {
  Type type = d.take_type();
  d.assign_result(type, d.compute(SIM_HANDLER(by_integer_type, type, extract_field),
                                  {d.source(1, type), d.source(2, kB32), d.source(3, kB32)}));
}

void decode_bfi(Decoder &d) {
  Type type = d.take_type();
  std::vector<Register> inputs = {d.source(1, type), d.source(2, type), d.source(3, kB32),
                                  d.source(4, kB32)};
  d.assign_result(type, d.compute(SIM_HANDLER(by_width, type, insert_field), inputs));
}

void decode_shf(Decoder &d) {
  bool left = d.take_one({"r", "l"});
  d.take_one({"b32"});
  std::vector<Register> inputs = d.sources(3, kB32);
  inputs.push_back(d.constant(d.take_one({"clamp", "wrap"})));
  Handler handler = left ? lanewise<funnel_shift<true>> : lanewise<funnel_shift<false>>;
  d.assign_result(kB32, d.compute(handler, inputs));
}

template <auto kFunction>
void decode_b32(Decoder &d) {
  d.take_one({"b32"});
  d.assign_result(kB32, d.compute(lanewise<kFunction>, d.sources(arity(kFunction), kB32)));
}

}  // namespace

Rules bit_rules() {
  return {
      {"and", SIM_PLAIN_RULE(by_width, bit_and)},
      {"or", SIM_PLAIN_RULE(by_width, bit_or)},
      {"xor", SIM_PLAIN_RULE(by_width, bit_xor)},
      {"not", decode_not},
      {"cnot", SIM_PLAIN_RULE(by_integer_type, is_zero)},
      {"brev", SIM_PLAIN_RULE(by_width, reverse_bits)},
      {"shl", decode_shift<true>},
      {"shr", decode_shift<false>},
      {"popc", decode_popc},
      {"clz", decode_clz},
      {"bfind", decode_bfind},
      {"bfe", decode_bfe},
      {"bfi", decode_bfi},
      {"shf", decode_shf},
      {"prmt", decode_b32<permute_bytes>},
      {"lop3", decode_b32<look_up_bits>},
  };
}

}  // namespace sim
