// atom and red. Lanes take their turns in order.
#include <algorithm>

#include "isa/decoder.h"
#include "isa/half.h"
#include "machine/access.h"

namespace sim {
namespace {

// clang-format off
template <class T> T add(T old, T value, T) { return old + value; }
template <class T> T minimum(T old, T value, T) { return std::min(old, value); }
template <class T> T maximum(T old, T value, T) { return std::max(old, value); }
template <class T> T bit_and(T old, T value, T) { return old & value; }
template <class T> T bit_or(T old, T value, T) { return old | value; }
template <class T> T bit_xor(T old, T value, T) { return old ^ value; }
template <class T> T exchange(T, T value, T) { return value; }
template <class T> T compare_and_swap(T old, T expected, T value) { return old == expected ? value : old; }
template <class T> T increment(T old, T limit, T) { return old >= limit ? 0 : old + 1; }
template <class T> T decrement(T old, T limit, T) { return old == 0 || old > limit ? limit : old - 1; }
// clang-format on

template <class Format, class T>
T add_halves(T old, T value, T) {
  T sum = 0;
  for (unsigned shift = 0; shift < kBits<T>; shift += 16) {
    double half = double(Format::decode(old >> shift)) + Format::decode(value >> shift);
    sum |= T(Format::encode(half)) << shift;
  }
  return sum;
}

template <class T, T (*kUpdate)(T, T, T)>
void update(Warp &warp, const Op &op, Mask active) {
  Access access(warp, active, op.space, op.in[0], op.immediate, sizeof(T));
  access.update();
  for_each_lane(active, [&](unsigned lane) {
    T &stored = *reinterpret_cast<T *>(access.bytes(lane));
    T old = stored;
    stored = kUpdate(old, warp.lanes<Lane<T>>(op.in[1])[lane], warp.lanes<Lane<T>>(op.in[2])[lane]);
    warp.lanes<Lane<T>>(op.out[0])[lane] = old;
  });
}

template <class Format>
Handler half_addition(Type type) {
  return type.packed ? update<uint32_t, add_halves<Format>> : update<uint16_t, add_halves<Format>>;
}

Handler take_float_update(Decoder &d, Type type) {
  d.take_one({"add"});
  if (!type.is_half()) return type == kF32 ? update<float, add> : update<double, add>;
  d.take_one({"noftz"});
  if (type.kind == Type::kFloat) return half_addition<Half>(type);
  d.require_target(90, 78);
  return half_addition<BrainFloat>(type);
}

Handler take_integer_update(Decoder &d, Type type) {
  unsigned which =
      d.take_one({"add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"});
  return by_integer_type(type, [which](auto tag) {
    using T = decltype(tag);
    constexpr Handler kUpdates[] = {
        update<T, add>,       update<T, minimum>,  update<T, maximum>,  update<T, bit_and>,
        update<T, bit_or>,    update<T, bit_xor>,  update<T, exchange>, update<T, compare_and_swap>,
        update<T, increment>, update<T, decrement>};
    return kUpdates[which];
  });
}

template <bool kReturnsOld>
void decode_atomic(Decoder &d) {
  d.take_any({"relaxed", "acquire", "release", "acq_rel"});
  d.take_any({"cta", "gpu", "sys"});
  constexpr size_t kAddress = kReturnsOld ? 1 : 0;
  Type type = d.take_type();
  bool swaps = d.has("cas");
  Handler handler = type.is_float() ? take_float_update(d, type) : take_integer_update(d, type);
  Op op = d.memory_op(handler, d.operand(kAddress), d.take_space(), type.bytes());
  op.in[1] = d.source(kAddress + 1, type);
  op.in[2] = swaps ? d.source(kAddress + 2, type) : op.in[1];
  Register old = d.emit(op, 1)[0];
  if (kReturnsOld) d.assign_result(type, old);
}

}  // namespace

Rules atomic_rules() { return {{"atom", decode_atomic<true>}, {"red", decode_atomic<false>}}; }

}  // namespace sim
