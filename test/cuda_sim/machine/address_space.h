// The unified address space: device allocations and pinned host memory.
#pragma once

#include <cstdint>
#include <map>
#include <memory>

namespace sim {

struct Allocation {
  static constexpr int kHost = -1;

  uint64_t address = 0;
  uint64_t size = 0;
  int device = kHost;
  uint8_t *bytes = nullptr;
  bool is_owned = true;  // Registered memory is its caller's.

  bool is_host() const { return device == kHost; }
  bool contains(uint64_t start, uint64_t length) const {
    return start - address <= size && length <= size - (start - address);
  }
  uint8_t *at(uint64_t start) const { return bytes + (start - address); }
};

// Device addresses are no host addresses and are never reused, so a host dereference crashes
// and a use after free is seen.
class AddressSpace {
 public:
  const Allocation &allocate(uint64_t size, int device);
  // Takes in the caller's pages. False if any is known already.
  bool adopt(uint64_t address, uint64_t size);
  void release(uint64_t address);

  // The allocation that holds the whole range, or null.
  const Allocation *find(uint64_t address, uint64_t length) const;
  // Whether the address has ever been handed out on a device, or lies between such addresses.
  bool is_device_address(uint64_t address) const {
    return address >= kFirstDeviceAddress && address < next_device_address_;
  }

 private:
  static constexpr uint64_t kFirstDeviceAddress = 0x2000'0000'0000;

  std::map<uint64_t, Allocation> allocations_;
  uint64_t next_device_address_ = kFirstDeviceAddress;
};

}  // namespace sim
