// The state that operations act on.
#pragma once

#include <array>
#include <vector>

#include "machine/launch.h"
#include "machine/shared_memory.h"

namespace sim {

struct Block {
  // The predicates given to a bar.red.
  struct Tally {
    unsigned threads = 0, in_favour = 0;
  };

  Launch &launch;
  SharedMemory shared;
  Tally open_tally = {}, closed_tally = {};
  uint64_t steps = 0;
};

struct AsyncCopy {
  unsigned lane, group, address, size;
  std::array<uint8_t, 16> bytes;
};

// Lanes that are at the same operation.
struct Path {
  unsigned pc;
  Mask lanes;
  bool waiting = false;
};

struct Warp {
  Warp(Block &block, unsigned index);

  template <class Lane>
  Lane *lanes(Register reg) {
    return reinterpret_cast<Lane *>(reinterpret_cast<uint8_t *>(registers.data()) + reg);
  }
  Mask lanes_where(Register predicate);
  unsigned thread(unsigned lane) const { return index * kWarpSize + lane; }

  void begin_block(const Dim3 &block_index);
  // Runs until every lane has exited or waits at the block's barrier.
  void run();
  void leave_block_barrier();

  struct alignas(64) CacheLine {
    uint8_t bytes[64];
  };

  Block &block;
  unsigned index;
  std::vector<CacheLine> registers;
  std::vector<uint8_t> local_memory;  // Lane after lane.
  Mask live = 0;
  std::vector<Path> paths;  // Sorted by pc, one for each.
  const Op *current = nullptr;
  std::vector<AsyncCopy> async_copies;
  std::array<unsigned, kWarpSize> committed_groups = {};
};

}  // namespace sim
