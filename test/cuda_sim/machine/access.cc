#include "machine/access.h"

#include <algorithm>
#include <cstring>

namespace sim {
namespace {

constexpr unsigned kSectorBytes = 32;
constexpr unsigned kBanks = 32;
constexpr unsigned kBankBytes = 4;

std::string hex(uint64_t value) { return concat("0x", std::hex, value); }

// A bank serves one word per cycle, to all the lanes that want it. A slot is the run of banks
// that one lane's access covers.
unsigned cycles_of_phase(const uint64_t *addresses, Mask lanes, unsigned slot_shift) {
  const unsigned slot_mask = (kBanks * kBankBytes >> slot_shift) - 1;
  // Usually the lanes stay within one row of the banks, which rules out a conflict.
  uint32_t lowest = ~0u, highest = 0;
  for_each_lane(lanes, [&](unsigned lane) {
    lowest = std::min<uint32_t>(lowest, addresses[lane]);
    highest = std::max<uint32_t>(highest, addresses[lane]);
  });
  if ((highest >> slot_shift) - (lowest >> slot_shift) <= slot_mask) return 1;

  uint32_t wanted[kBanks][kWarpSize];
  uint8_t depth[kBanks] = {};
  unsigned cycles = 1;
  for_each_lane(lanes, [&](unsigned lane) {
    uint32_t unit = addresses[lane] >> slot_shift;
    unsigned slot = unit & slot_mask;
    for (unsigned i = 0; i < depth[slot]; ++i) {
      if (wanted[slot][i] == unit) return;
    }
    wanted[slot][depth[slot]++] = unit;
    cycles = std::max<unsigned>(cycles, depth[slot]);
  });
  return cycles;
}

}  // namespace

Access::Access(Warp &warp, Mask lanes, Space space, Register base, uint64_t offset, unsigned size)
    : warp_(warp), size_(size), lanes_(lanes) {
  const uint64_t *bases = warp.lanes<uint64_t>(base);
  // Addresses in the small spaces are 32 bits wide, and wrap.
  const uint64_t significant = window_base(space) ? kWindowBytes - 1 : ~0ull;
  uint64_t all_bits = 0;
  for (uint64_t lane = 0; lane < kWarpSize; ++lane) {
    addresses_[lane] = (bases[lane] + offset) & significant & -(uint64_t(lanes) >> lane & 1);
    all_bits |= addresses_[lane];
  }
  if (all_bits & (size - 1)) {
    for_each_lane(lanes, [&](unsigned lane) {
      require(addresses_[lane] % size == 0, kMisalignedAddress, "thread ", warp.thread(lane),
              " accesses ", size, " bytes at the misaligned address ", hex(addresses_[lane]));
    });
  }
  if (space != Space::kGeneric) {
    resolve(space, lanes);
    return;
  }
  std::array<Mask, size_t(Space::kParameter) + 1> lanes_by_space = {};
  for_each_lane(lanes, [&](unsigned lane) {
    Space actual = space_of_generic(addresses_[lane]);
    addresses_[lane] -= window_base(actual);
    lanes_by_space[size_t(actual)] |= 1u << lane;
  });
  for (size_t actual = 0; actual < lanes_by_space.size(); ++actual) {
    if (lanes_by_space[actual]) resolve(Space(actual), lanes_by_space[actual]);
  }
}

void Access::resolve(Space space, Mask lanes) {
  Block &block = warp_.block;
  if (space == Space::kShared) {
    shared_lanes_ = lanes;
    resolve_window("shared", lanes, block.shared.at(0), block.shared.size(), 0);
  } else if (space == Space::kLocal) {
    unsigned size = block.launch.kernel.local_bytes;
    resolve_window("local", lanes, warp_.local_memory.data(), size, size);
  } else if (space == Space::kParameter) {
    parameter_lanes_ = lanes;
    std::vector<uint8_t> &parameters = block.launch.parameters;
    resolve_window("parameter", lanes, parameters.data(), parameters.size(), 0);
  } else {
    if (space == Space::kGlobal) global_lanes_ = lanes;
    resolve_global(lanes);
  }
}

void Access::resolve_window(const char *name, Mask lanes, uint8_t *start, uint64_t size,
                            uint64_t lane_stride) {
  uint32_t highest = 0;
  for_each_lane(lanes, [&](unsigned lane) {
    highest = std::max<uint32_t>(highest, addresses_[lane]);
    bytes_[lane] = start + lane * lane_stride + addresses_[lane];
  });
  if (uint64_t(highest) + size_ <= size) return;
  unsigned lane = std::find(addresses_, addresses_ + kWarpSize, highest) - addresses_;
  violate(kIllegalAddress, "thread ", warp_.thread(lane), " accesses ", size_, " bytes at ",
          highest, ", outside the ", size, " bytes of ", name, " memory");
}

void Access::resolve_global(Mask lanes) {
  const Launch &launch = warp_.block.launch;
  Allocation allocation;
  for_each_lane(lanes, [&, length = size_](unsigned lane) {
    uint64_t address = addresses_[lane];
    if (!allocation.contains(address, length)) {
      const Allocation *found = launch.memory.find(address, length);
      if (!found) {
        violate(kIllegalAddress, "thread ", warp_.thread(lane), " accesses ", length, " bytes at ",
                hex(address), ", outside every allocation");
      }
      allocation = *found;
      require(allocation.is_host() || launch.reachable_devices >> allocation.device & 1,
              kIllegalAddress, "the memory is on device ", found->device, ", with no peer access");
    }
    bytes_[lane] = allocation.at(address);
  });
}

void Access::note_footprint(ByteSet Footprint::*set) {
  if (Footprint *footprint = warp_.block.launch.footprint)
    for_each_lane(global_lanes_,
                  [&](unsigned lane) { (footprint->*set).add(bytes_[lane], size_); });
}

void Access::load() {
  note_footprint(&Footprint::reads);
  if (global_lanes_) count_global_sectors();
  if (!shared_lanes_) return;
  warp_.block.shared.note_reads(warp_.index, shared_lanes_, addresses_, size_);
  count_shared_cycles();
}

void Access::store(uint8_t *values, unsigned element_size) {
  require(!parameter_lanes_, kIllegalAddress, "a kernel's parameters are read-only");
  note_footprint(&Footprint::writes);
  if (warp_.block.launch.corrupt_stores) {
    for_each_lane(global_lanes_, [&](unsigned lane) {
      for (unsigned offset = 0; offset < size_; offset += element_size) {
        corrupt(values + lane * size_ + offset, element_size);
      }
    });
  }
  for_each_lane(lanes_ & ~shared_lanes_,
                [&](unsigned lane) { std::memcpy(bytes_[lane], values + lane * size_, size_); });
  for_each_lane(shared_lanes_, [&](unsigned lane) {
    warp_.block.shared.write(warp_.thread(lane), addresses_[lane], values + lane * size_, size_);
  });
  if (shared_lanes_) count_shared_cycles();
}

void Access::update() {
  require(lanes_ == (global_lanes_ | shared_lanes_), kIllegalAddress,
          "atomics need global or shared memory");
  note_footprint(&Footprint::reads);  // Atomics do not race with each other.
  for_each_lane(shared_lanes_, [&](unsigned lane) {
    warp_.block.shared.note_atomic(warp_.thread(lane), addresses_[lane], size_);
  });
  if (shared_lanes_) count_shared_cycles();
}

// Accesses of 8 bytes are served by half warps, and those of 16 by quarter warps.
void Access::count_shared_cycles() {
  KernelCounters &counters = warp_.block.launch.counters;
  const unsigned slot_shift = __builtin_ctz(std::max(size_, kBankBytes));
  const unsigned phase_lanes = kBanks * kBankBytes >> slot_shift;
  for (unsigned first = 0; first < kWarpSize; first += phase_lanes) {
    Mask phase = shared_lanes_ & kAllLanes >> (kWarpSize - phase_lanes) << first;
    if (!phase) continue;
    unsigned cycles = cycles_of_phase(addresses_, phase, slot_shift);
    counters.shared_cycles += cycles;
    counters.shared_conflict_cycles += cycles - 1;
  }
}

void Access::count_global_sectors() {
  uint64_t sorted[kWarpSize];
  unsigned count = 0;
  for_each_lane(global_lanes_, [&](unsigned lane) { sorted[count++] = addresses_[lane]; });
  if (!std::is_sorted(sorted, sorted + count)) std::sort(sorted, sorted + count);
  unsigned distinct = 1, sectors = 1;
  for (unsigned i = 1; i < count; ++i) {
    distinct += sorted[i] != sorted[i - 1];
    sectors += sorted[i] / kSectorBytes != sorted[i - 1] / kSectorBytes;
  }
  KernelCounters &counters = warp_.block.launch.counters;
  counters.global_sectors_fetched += sectors;
  counters.global_bytes_used += distinct * size_;
}

}  // namespace sim
