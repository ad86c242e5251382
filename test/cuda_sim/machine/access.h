// One warp-wide memory access: checked, translated to host pointers and counted.
#pragma once

#include "machine/warp.h"

namespace sim {

class Access {
 public:
  // Each lane accesses `size` bytes at its 64-bit `base` plus `offset`.
  Access(Warp &warp, Mask lanes, Space space, Register base, uint64_t offset, unsigned size);

  // Counts the access as a load. Its bytes are then at `bytes(lane)`.
  void load();
  // Stores the bytes at `values + lane * size`, which are elements of `element_size`.
  void store(uint8_t *values, unsigned element_size);
  // Counts the access as a read-modify-write through `bytes(lane)`.
  void update();
  // Counts the bank cycles of a store whose bytes arrive later.
  void count_shared_cycles();

  uint8_t *bytes(unsigned lane) const { return bytes_[lane]; }
  uint64_t address(unsigned lane) const { return addresses_[lane]; }

 private:
  void resolve(Space space, Mask lanes);
  void resolve_global(Mask lanes);
  void resolve_window(const char *name, Mask lanes, uint8_t *start, uint64_t size,
                      uint64_t lane_stride);
  void count_global_sectors();
  void note_footprint(ByteSet Footprint::*set);

  Warp &warp_;
  unsigned size_;
  Mask lanes_;
  Mask global_lanes_ = 0, shared_lanes_ = 0, parameter_lanes_ = 0;
  uint64_t addresses_[kWarpSize];  // Within each lane's state space.
  uint8_t *bytes_[kWarpSize];
};

// The injected wrong value: it changes any number's magnitude, and turns a float's 0 into 2.
inline void corrupt(uint8_t *element, unsigned size) { element[size - 1] ^= 0x40; }

}  // namespace sim
