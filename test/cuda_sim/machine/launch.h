// One run of a kernel over its grid.
#pragma once

#include <vector>

#include "common/counters.h"
#include "machine/address_space.h"
#include "machine/footprint.h"
#include "machine/kernel.h"
#include "machine/texture.h"

namespace sim {

struct LaunchShape {
  Dim3 grid, block;
  unsigned dynamic_shared_bytes;
};

struct Launch {
  const Kernel &kernel;
  LaunchShape shape;
  std::vector<uint8_t> parameters;
  const AddressSpace &memory;
  const ImageViews &views;
  int device;
  uint64_t reachable_devices;  // One bit each: this device and its enabled peers.
  bool corrupt_stores;
  uint64_t watchdog;
  KernelCounters &counters;
  Footprint *footprint;  // May be null.
};

// Throws a Violation that names the kernel and the PTX line.
void run_grid(Launch &launch);

}  // namespace sim
