// The two 16-bit float formats.
#pragma once

#include <algorithm>
#include <cmath>

#include "common/bits.h"

namespace sim {

template <unsigned kFractionBits>
struct SmallFloat {
  static constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
  static constexpr uint32_t kInfinity = 0x7fff >> kFractionBits << kFractionBits;
  static constexpr unsigned kShiftToF32 = 23 - kFractionBits;

  static double power_of_two(int exponent) {
    return bit_cast<double>(uint64_t(exponent + 1023) << 52);
  }

  static float decode(uint16_t bits) {
    uint32_t magnitude = bits & 0x7fff;
    uint32_t aligned = magnitude << kShiftToF32;
    float finite = bit_cast<float>(aligned) * float(power_of_two(127 - kBias));
    uint32_t result = magnitude >= kInfinity ? aligned | 0x7f800000 : bit_cast<uint32_t>(finite);
    return bit_cast<float>(result | uint32_t(bits & 0x8000) << 16);
  }

  // Rounds once, in the current rounding mode.
  static uint16_t encode(double value) {
    if (std::isnan(value)) return 0x7fff;
    uint16_t sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isinf(value)) return sign | kInfinity;
    // Adding a number whose last place is the format's last place makes the hardware round.
    int exponent =
        std::clamp(int(bit_cast<uint64_t>(value) >> 52 & 0x7ff) - 1023, 1 - kBias, kBias);
    double shifter = std::copysign(power_of_two(exponent + 52 - kFractionBits), value);
    double rounded = (value + shifter) - shifter;
    if (std::abs(rounded) >= power_of_two(kBias + 1)) {
      // A double overflows to infinity in just the modes in which this format does.
      return sign | (std::isinf(rounded * power_of_two(1023)) ? kInfinity : kInfinity - 1);
    }
    float aligned = std::abs(rounded) * power_of_two(kBias - 127);
    return sign | bit_cast<uint32_t>(aligned) >> kShiftToF32;
  }
};

using Half = SmallFloat<10>;
using BrainFloat = SmallFloat<7>;

}  // namespace sim
