// Divergence and reconvergence. The path with the lowest pc runs first, until it catches up with
// the next one and they merge. A path that needs other lanes waits for them.
#include "machine/warp.h"

#include <algorithm>
#include <utility>

#include "common/bits.h"

namespace sim {
namespace {

const Op &op_at(const Warp &warp, unsigned pc) { return warp.block.launch.kernel.ops[pc]; }

void add_path(Warp &warp, Path path) {
  if (!path.lanes) return;
  auto place = std::find_if(warp.paths.begin(), warp.paths.end(),
                            [&](const Path &other) { return other.pc >= path.pc; });
  if (place != warp.paths.end() && place->pc == path.pc) {
    *place = {path.pc, place->lanes | path.lanes};
  } else {
    warp.paths.insert(place, path);
  }
}

unsigned next_meeting_point(const Warp &warp, unsigned pc) {
  for (const Path &other : warp.paths) {
    if (other.pc >= pc) return other.pc;
  }
  return ~0u;
}

// The live lanes that the active ones name as members of a warp operation.
Mask members(Warp &warp, const Op &op, Mask active) {
  const uint32_t *masks = warp.lanes<uint32_t>(op.members);
  Mask all = 0;
  for_each_lane(active, [&](unsigned lane) {
    require(masks[lane] >> lane & 1, kLaunchFailed, "lane ", lane, " is not in its member mask");
    all |= masks[lane];
  });
  return all & warp.live;
}

// Exited lanes are no longer waited for, so waiting paths must look again.
void retire(Warp &warp, Mask lanes) {
  warp.live &= ~lanes;
  for (Path &path : warp.paths) path.waiting = false;
}

// Runs until the path meets another, splits, ends or must wait.
void run_path(Warp &warp, Path path) {
  Block &block = warp.block;
  const Op *ops = block.launch.kernel.ops.data();
  unsigned meeting_point = next_meeting_point(warp, path.pc);
  while (path.pc != meeting_point) {
    const Op &op = ops[path.pc];
    warp.current = &op;
    ++block.steps;
    Mask active = path.lanes;
    if (op.guard != kNoRegister) {
      active &= warp.lanes_where(op.guard) ^ (op.guard_negated ? kAllLanes : 0);
    }
    if (!active) {
      ++path.pc;
    } else if (op.flow == Flow::kNext) {
      op.run(warp, op, active);
      ++path.pc;
    } else if (active != path.lanes) {
      add_path(warp, {path.pc + 1, path.lanes & ~active});
      path.lanes = active;
      meeting_point = path.pc + 1;
      --block.steps;
    } else if (op.flow == Flow::kBranch) {
      require(block.steps <= block.launch.watchdog, kLaunchTimeout, "the watchdog ended the block");
      path.pc = op.immediate;
      if (!warp.paths.empty()) break;
    } else if (op.flow == Flow::kExit) {
      return retire(warp, active);
    } else if (op.flow == Flow::kCollective && !(members(warp, op, active) & ~active)) {
      op.run(warp, op, active);
      ++path.pc;
    } else {
      path.waiting = true;
      break;
    }
  }
  add_path(warp, path);
}

// Lets the paths at warp barriers go on if none of their members is elsewhere.
bool pass_warp_barrier(Warp &warp) {
  auto at_barrier = [&](const Path &path) {
    return op_at(warp, path.pc).flow == Flow::kWarpBarrier;
  };
  Mask arrived = 0;
  for (const Path &path : warp.paths) {
    if (at_barrier(path)) arrived |= path.lanes;
  }
  bool passed = false;
  for (Path path : std::exchange(warp.paths, {})) {
    if (at_barrier(path) && !(members(warp, op_at(warp, path.pc), path.lanes) & ~arrived)) {
      path = {path.pc + 1, path.lanes};
      passed = true;
    }
    add_path(warp, path);
  }
  if (passed) warp.block.shared.pass_warp_barrier(warp.index);
  return passed;
}

void check_waits_at_block_barrier(Warp &warp) {
  for (const Path &path : warp.paths) {
    warp.current = &op_at(warp, path.pc);
    require(warp.current->flow == Flow::kBlockBarrier, kLaunchFailed,
            "some members of this warp operation never reach it");
    bool aligned = warp.current->immediate;
    require(!aligned || warp.paths.size() == 1, kLaunchFailed,
            "the lanes of a warp wait at different barriers");
  }
}

}  // namespace

Warp::Warp(Block &block, unsigned index) : block(block), index(index) {
  const Kernel &kernel = block.launch.kernel;
  registers.resize(kernel.register_bytes / sizeof(CacheLine));
  std::fill_n(lanes<uint8_t>(0), kernel.register_bytes, kGarbage);
  local_memory.resize(size_t(kernel.local_bytes) * kWarpSize);
  for (const Constant &constant : kernel.constants) {
    if (constant.wide) {
      std::fill_n(lanes<uint64_t>(constant.where), kWarpSize, constant.bits);
    } else {
      std::fill_n(lanes<uint32_t>(constant.where), kWarpSize, uint32_t(constant.bits));
    }
  }
}

Mask Warp::lanes_where(Register predicate) {
  const uint32_t *values = lanes<uint32_t>(predicate);
  Mask mask = 0;
#pragma GCC unroll 1
  for (unsigned lane = 0; lane < kWarpSize; ++lane) mask |= (values[lane] & 1) << lane;
  return mask;
}

void Warp::begin_block(const Dim3 &block_index) {
  const LaunchShape &shape = block.launch.shape;
  const Dim3 &size = shape.block;
  unsigned lane_count = std::min<uint64_t>(kWarpSize, ptx::volume(size) - thread(0));
  for (unsigned lane = 0; lane < lane_count; ++lane) {
    unsigned linear = thread(lane);
    Dim3 thread_index = {linear % size[0], linear / size[0] % size[1], linear / size[0] / size[1]};
    ThreadPosition position{thread_index, block_index, size, shape.grid, linear};
    for (const SpecialRegister &special : block.launch.kernel.special_registers) {
      lanes<uint32_t>(special.where)[lane] = special.value(position, special.axis);
    }
  }
  live = kAllLanes >> (kWarpSize - lane_count);
  paths.assign(1, {0, live});
  std::fill(local_memory.begin(), local_memory.end(), kGarbage);
  async_copies.clear();
  committed_groups = {};
}

void Warp::run() {
  while (!paths.empty()) {
    auto ready = std::find_if(paths.begin(), paths.end(), [](const Path &p) { return !p.waiting; });
    if (ready != paths.end()) {
      Path path = *ready;
      paths.erase(ready);
      run_path(*this, path);
    } else if (!pass_warp_barrier(*this)) {
      return check_waits_at_block_barrier(*this);
    }
  }
}

void Warp::leave_block_barrier() {
  for (Path &path : paths) path = {path.pc + 1, path.lanes};
}

}  // namespace sim
