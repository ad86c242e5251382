// Turns a function on scalars into a handler whose loop over the lanes can be vectorised.
#pragma once

#include <cstring>
#include <tuple>
#include <type_traits>
#include <utility>

#include "machine/warp.h"

namespace sim {

template <class T>
constexpr unsigned kBits = sizeof(T) * 8;

// How a register holds a T: narrow integers are extended to 32 bits.
template <class T>
using Lane = std::conditional_t<sizeof(T) >= 4, T,
                                std::conditional_t<std::is_signed_v<T>, int32_t, uint32_t>>;

template <class T>
void write_lanes(Warp &warp, Register out, const T (&values)[kWarpSize], Mask active) {
  T *lanes = warp.lanes<T>(out);
  if (active == kAllLanes) {
    std::memcpy(lanes, values, sizeof values);
  } else {
    for_each_lane(active, [&](unsigned lane) { lanes[lane] = values[lane]; });
  }
}

template <auto kFunction, class Result, class... Arguments, size_t... kIndex>
void apply_to_lanes(Warp &warp, const Op &op, Mask active, Result (*)(Arguments...),
                    std::index_sequence<kIndex...>) {
  Lane<Result> results[kWarpSize];
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    results[lane] = kFunction(Arguments(warp.lanes<Lane<Arguments>>(op.in[kIndex])[lane])...);
  }
  write_lanes(warp, op.out[0], results, active);
}

template <class Result, class... Arguments>
constexpr size_t arity(Result (*)(Arguments...)) {
  return sizeof...(Arguments);
}

// The function also sees the inactive lanes' garbage, so it must be defined for every input.
template <auto kFunction>
[[gnu::flatten]] void lanewise(Warp &warp, const Op &op, Mask active) {
  apply_to_lanes<kFunction>(warp, op, active, kFunction,
                            std::make_index_sequence<arity(kFunction)>());
}

template <class Choose>
Handler by_integer_type(ptx::Type type, Choose choose) {
  bool is_signed = type.kind == ptx::Type::kSigned;
  if (!type.is_integer() || type.packed) return nullptr;
  if (type.bits == 16) return is_signed ? choose(int16_t()) : choose(uint16_t());
  if (type.bits == 32) return is_signed ? choose(int32_t()) : choose(uint32_t());
  if (type.bits == 64) return is_signed ? choose(int64_t()) : choose(uint64_t());
  return nullptr;
}

template <class Choose>
Handler by_integer_or_byte_type(ptx::Type type, Choose choose) {
  if (type.bits != 8) return by_integer_type(type, choose);
  return type.kind == ptx::Type::kSigned ? choose(int8_t()) : choose(uint8_t());
}

// 16-bit floats are computed as doubles.
template <class Choose>
Handler by_float_type(ptx::Type type, Choose choose) {
  if (type.element() == ptx::kF32) return choose(float());
  return type == ptx::kF64 || type.is_half() ? choose(double()) : nullptr;
}

// For operations that only move bits.
template <class Choose>
Handler by_width(ptx::Type type, Choose choose) {
  return type.bits == 64 ? choose(uint64_t()) : choose(uint32_t());
}

// The handler of function<T> for the T that `by` picks for a PTX type, or null if there is none.
#define SIM_HANDLER(by, type, function) \
  by(type, [](auto tag) -> Handler { return lanewise<function<decltype(tag)>>; })

template <class To, class From = To>
To convert(From value) {
  return To(value);
}

}  // namespace sim
