// The limits of the simulated chips.
#pragma once

#include <cstdint>

namespace sim {

constexpr unsigned kWarpSize = 32;
constexpr unsigned kMaxBlockThreads = 1024;
constexpr unsigned kMaxBlockZ = 64;
constexpr unsigned kMaxGridX = 0x7fffffff;
constexpr unsigned kMaxGridYZ = 65535;
constexpr unsigned kMaxParameterBytes = 4096;
constexpr unsigned kDefaultSharedBytes = 48 * 1024;
constexpr unsigned kTextureAlignment = 512;
constexpr unsigned kTexturePitchAlignment = 32;
constexpr unsigned kMaxTextureWidth = 131072;
constexpr unsigned kMaxTextureHeight = 65536;
constexpr unsigned kMaxPitchedTextureHeight = 65000;
constexpr unsigned kMaxTexturePitch = 2097120;

struct Chip {
  unsigned sm;
  unsigned first_ptx_version;  // 71 is PTX 7.1.
  unsigned opt_in_shared_kib;
  unsigned multiprocessors;
  unsigned threads_per_multiprocessor;
};

inline constexpr Chip kChips[] = {
    {75, 63, 64, 40, 1024},   {80, 70, 163, 108, 2048}, {86, 71, 99, 84, 1536},
    {89, 78, 99, 58, 1536},   {90, 78, 227, 132, 2048}, {100, 86, 227, 148, 2048},
    {120, 87, 99, 170, 1536},
};

inline const Chip *find_chip(uint64_t sm) {
  for (const Chip &chip : kChips) {
    if (chip.sm == sm) return &chip;
  }
  return nullptr;
}

}  // namespace sim
