#include "machine/address_space.h"

#include <cstdlib>

#include "common/bits.h"
#include "common/chip.h"
#include "common/status.h"

namespace sim {

const Allocation &AddressSpace::allocate(uint64_t size, int device) {
  constexpr uint64_t kHostPage = 4096;
  constexpr uint64_t kGuardGap = 1 << 24;
  void *bytes = nullptr;
  if (posix_memalign(&bytes, kHostPage, size) != 0) throw Refusal{kOutOfMemory};
  std::memset(bytes, kGarbage, size);

  Allocation allocation{reinterpret_cast<uint64_t>(bytes), size, device,
                        static_cast<uint8_t *>(bytes)};
  if (!allocation.is_host()) {
    allocation.address = next_device_address_;
    next_device_address_ += align_up(size, kTextureAlignment) + kGuardGap;
  }
  return allocations_[allocation.address] = allocation;
}

bool AddressSpace::adopt(uint64_t address, uint64_t size) {
  auto next = allocations_.lower_bound(address + size);
  if (next != allocations_.begin()) {
    const Allocation &before = std::prev(next)->second;
    if (before.address + before.size > address) return false;
  }
  allocations_[address] = {address, size, Allocation::kHost, reinterpret_cast<uint8_t *>(address),
                           false};
  return true;
}

void AddressSpace::release(uint64_t address) {
  if (allocations_.at(address).is_owned) std::free(allocations_.at(address).bytes);
  allocations_.erase(address);
}

const Allocation *AddressSpace::find(uint64_t address, uint64_t length) const {
  auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return nullptr;
  const Allocation &candidate = std::prev(after)->second;
  return candidate.contains(address, length) ? &candidate : nullptr;
}

}  // namespace sim
