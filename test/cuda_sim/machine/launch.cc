#include "machine/launch.h"

#include <cfenv>
#include <utility>

#include "machine/warp.h"

namespace sim {
namespace {

// The caller's rounding mode or flush-to-zero setting must not reach the kernel, nor the reverse.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

void run_warp(Warp &warp, const Dim3 &index) {
  try {
    warp.run();
  } catch (Violation &violation) {
    violation.message =
        concat("kernel ", warp.block.launch.kernel.name, ", PTX line ", warp.current->line,
               ", block (", index[0], ",", index[1], ",", index[2], "): ", violation.message);
    throw;
  }
}

void run_block(Block &block, std::vector<Warp> &warps, const Dim3 &index) {
  block.shared.begin_block();
  for (Warp &warp : warps) warp.begin_block(index);
  for (bool any_live = true; any_live;) {
    any_live = false;
    for (Warp &warp : warps) {
      run_warp(warp, index);
      warp.leave_block_barrier();
      any_live |= warp.live != 0;
    }
    block.shared.pass_block_barrier();
    block.closed_tally = std::exchange(block.open_tally, {});
  }
  ++block.launch.counters.blocks;
  block.launch.counters.instructions += std::exchange(block.steps, 0);
}

}  // namespace

void run_grid(Launch &launch) {
  DefaultFloatEnvironment float_environment;
  const Kernel &kernel = launch.kernel;
  const LaunchShape &shape = launch.shape;
  unsigned shared_bytes = shape.dynamic_shared_bytes
                              ? kernel.dynamic_shared_offset + shape.dynamic_shared_bytes
                              : kernel.static_shared_bytes;
  Block block{launch, SharedMemory(shared_bytes, kernel.narrowest_shared_access)};
  std::vector<Warp> warps;
  for (unsigned index = 0; index * kWarpSize < ptx::volume(shape.block); ++index) {
    warps.emplace_back(block, index);
  }
  for (unsigned z = 0; z < shape.grid[2]; ++z) {
    for (unsigned y = 0; y < shape.grid[1]; ++y) {
      for (unsigned x = 0; x < shape.grid[0]; ++x) run_block(block, warps, {x, y, z});
    }
  }
}

}  // namespace sim
