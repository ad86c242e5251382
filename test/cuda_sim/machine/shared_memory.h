// A block's shared memory, with a detector of races.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "machine/kernel.h"

namespace sim {

// Each cell remembers its last writer and its readers. Two accesses by different threads race
// if one writes and no barrier of their block or warp lies between them.
class SharedMemory {
 public:
  SharedMemory(unsigned size, unsigned cell_bytes);

  unsigned size() const { return bytes_.size(); }
  uint8_t *at(uint64_t address) { return bytes_.data() + address; }

  void begin_block();
  void pass_block_barrier();
  void pass_warp_barrier(unsigned warp);

  void note_reads(unsigned warp, Mask lanes, const uint64_t *addresses, unsigned size);
  void note_atomic(unsigned thread, unsigned address, unsigned size);
  void write(unsigned thread, unsigned address, const void *value, unsigned size);

  // Between these two, any access to the range is an error.
  void begin_async_write(unsigned thread, unsigned address, unsigned size);
  void finish_async_write(unsigned thread, unsigned address, const void *value, unsigned size);

 private:
  // From the high bits down: the clock, the thread and a flag. The flag of a reader says that
  // there were several, and that of a writer that it was atomic.
  using Stamp = uint32_t;
  static constexpr Stamp kFlag = 1;
  static constexpr Stamp kTick = 2 * kMaxBlockThreads;
  static constexpr Stamp kInFlight = ~Stamp(0);

  static unsigned thread_of(Stamp stamp) { return stamp % kTick / 2; }
  Stamp stamp(unsigned thread) const { return clock_ + 2 * thread; }
  bool is_settled(Stamp earlier, unsigned warp) const {
    return earlier < block_barrier_ ||
           (thread_of(earlier) / kWarpSize == warp && earlier < warp_barriers_[warp]);
  }

  void tick();
  void check_writer(unsigned cell, unsigned thread, const char *access) const;
  void check_readers(unsigned cell, unsigned thread) const;

  std::vector<uint8_t> bytes_;
  unsigned cell_shift_;
  std::vector<Stamp> writers_, readers_;
  Stamp clock_ = 0;
  Stamp block_barrier_ = 0;
  std::array<Stamp, kMaxBlockThreads / kWarpSize> warp_barriers_ = {};
};

}  // namespace sim
