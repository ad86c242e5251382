// Small helpers for raw bits.
#pragma once

#include <cstdint>
#include <cstring>

namespace sim {

// What fresh memory holds: NaN in every float type, and -1 in every integer.
constexpr uint8_t kGarbage = 0xff;

template <class To, class From>
To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

constexpr uint64_t align_up(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

}  // namespace sim
