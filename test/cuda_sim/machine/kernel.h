// A decoded kernel: a flat list of operations, each of which acts on a whole warp.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "common/chip.h"
#include "ptx/syntax.h"

namespace sim {

using ptx::Dim3;
using ptx::Space;

// One bit per lane.
using Mask = uint32_t;
constexpr Mask kAllLanes = ~Mask(0);

template <class Visit>
[[gnu::flatten]] inline void for_each_lane(Mask lanes, Visit visit) {
  if (lanes == kAllLanes) {  // The usual case, and a loop that can be vectorised.
    for (unsigned lane = 0; lane < kWarpSize; ++lane) visit(lane);
  } else {
    for (; lanes; lanes &= lanes - 1) visit(unsigned(__builtin_ctz(lanes)));
  }
}

// A register's byte offset in its warp's file. It has 32 lanes, of 8 bytes for 64-bit values and
// of 4 for all others. Predicates hold 0 or 1. Literals and %tid are registers too.
using Register = uint32_t;
constexpr Register kNoRegister = ~Register(0);

struct Warp;
struct Op;
using Handler = void (*)(Warp &, const Op &, Mask active);

enum class Flow : uint8_t {
  kNext,
  kBranch,
  kExit,
  kBlockBarrier,
  kWarpBarrier,  // Waits for the lanes in `members`, at whichever warp barrier they are.
  kCollective,   // Waits for the lanes in `members` to reach this very operation.
};

struct Op {
  Handler run = nullptr;
  Flow flow = Flow::kNext;
  bool guard_negated = false;
  uint8_t count = 1;  // Elements of a vector, or matrices.
  Register guard = kNoRegister;
  std::array<Register, 4> out = {};
  std::array<Register, 10> in = {};
  Register members = 0;
  Space space = Space::kGeneric;
  unsigned line = 0;
  uint64_t immediate = 0;  // An address offset, a branch target or a size.
};

struct Constant {
  Register where;
  uint64_t bits;
  bool wide;
};

struct ThreadPosition {
  Dim3 thread, block, block_size, grid_size;
  unsigned linear_thread;
};

struct SpecialRegister {
  Register where;
  unsigned (*value)(const ThreadPosition &, unsigned axis);
  unsigned axis;
};

struct Parameter {
  unsigned offset, size;
};

struct Kernel {
  std::string name;
  std::vector<Op> ops;
  std::vector<Constant> constants;
  std::vector<SpecialRegister> special_registers;
  std::vector<Parameter> parameters;
  std::optional<Dim3> max_threads, required_threads;
  unsigned register_bytes = 0;
  unsigned parameter_bytes = 0;
  unsigned local_bytes = 0;
  unsigned static_shared_bytes = 0;
  unsigned dynamic_shared_offset = 0;
  unsigned narrowest_shared_access = 16;  // The race detector's resolution, in bytes.
};

// In generic addressing each of the small state spaces has a window of 4 GiB.
constexpr uint64_t kWindowBytes = 1ull << 32;
constexpr uint64_t window_base(Space space) {
  bool windowed = space == Space::kShared || space == Space::kLocal || space == Space::kParameter;
  return windowed ? (0x7000'0000ull + unsigned(space)) * kWindowBytes : 0;
}

constexpr Space space_of_generic(uint64_t address) {
  for (Space space : {Space::kShared, Space::kLocal, Space::kParameter}) {
    if (address - window_base(space) < kWindowBytes) return space;
  }
  return Space::kGlobal;
}

}  // namespace sim
