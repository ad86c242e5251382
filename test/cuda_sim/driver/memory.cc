// Device memory and pinned host memory.
#include "common/bits.h"
#include "driver/capture.h"
#include "driver/driver.h"
#include "driver/queue.h"

namespace sim {
namespace {

uint64_t free_bytes(const Device &device) {
  return device.memory_bytes - driver().counters.devices[device.ordinal].memory.live_bytes;
}

void count_live_bytes(const Device &device, int64_t change) {
  driver().counters.memory.add(change);
  driver().counters.devices[device.ordinal].memory.add(change);
}

uint64_t &unreleased(MemoryUse use) {
  return driver()
      .counters.unreleased[use == MemoryUse::kDevice ? "device_memory" : "pinned_memory"];
}

uint64_t allocate_for_user(uint64_t size, MemoryUse use) {
  Device &device = current_device();
  require_unsafe_calls_allowed();
  require(size > 0, kInvalidValue, "the size is zero");
  uint64_t address = allocate_on(device, size, use);
  ++unreleased(use);
  ++(use == MemoryUse::kPinned ? driver().counters.pinned_allocations
                               : driver().counters.allocations);
  return address;
}

Device *owner_of(uint64_t address) {
  for (Device &device : driver().devices) {
    if (device.allocations.count(address)) return &device;
  }
  return nullptr;
}

// Like the real driver, this waits for the work that might still use the memory.
void free_for_user(uint64_t address, MemoryUse use) {
  if (!address) return;
  Device &current = context_device();
  require_unsafe_calls_allowed();
  Device *owner = owner_of(address);
  require(owner && owner->allocations.at(address) == use, kInvalidValue,
          "no live allocation of this kind starts at the address");
  for (Device &device : driver().devices) finish_all_work(device);
  release_allocation(*owner, address);
  --unreleased(use);
  check_healthy(current);
}

// By their numbers in CUpointer_attribute.
void describe_pointer(void *answer, int attribute, uint64_t address, const Allocation &allocation) {
  constexpr unsigned kHostMemory = 1, kDeviceMemory = 2;
  auto give = [&](auto value) { std::memcpy(answer, &value, sizeof value); };
  Device *owner = owner_of(allocation.address);
  switch (attribute) {
    case 1:
      return give(owner);
    case 2:
      return give(allocation.is_host() ? kHostMemory : kDeviceMemory);
    case 3:
      return give(address);  // For the device
    case 4:                  // For the host
      if (!allocation.is_host()) throw Refusal{kInvalidValue};
      return give(address);
    case 8:
      return give(0u);  // Is managed
    case 9:
      return give(owner->ordinal);
    case 11:
      return give(allocation.address);
    case 12:
      return give(allocation.size);
    default:
      violate(kNotSupported, "attribute ", attribute, " is not simulated");
  }
}

}  // namespace

uint64_t allocate_on(Device &device, uint64_t size, MemoryUse use) {
  bool pinned = use == MemoryUse::kPinned;
  if (!pinned && size > free_bytes(device)) throw Refusal{kOutOfMemory};
  uint64_t address =
      driver().memory.allocate(size, pinned ? Allocation::kHost : device.ordinal).address;
  device.allocations[address] = use;
  if (!pinned) count_live_bytes(device, size);
  return address;
}

void release_allocation(Device &owner, uint64_t address) {
  const Allocation &allocation = *driver().memory.find(address, 0);
  if (!allocation.is_host()) count_live_bytes(owner, -allocation.size);
  owner.allocations.erase(address);
  driver().memory.release(address);
}

SIM_EXPORT Status cuMemGetInfo_v2(size_t *free, size_t *total) {
  return api_call(__func__, [&] {
    Device &device = current_device();
    if (free) *free = free_bytes(device);
    if (total) *total = device.memory_bytes;
  });
}

SIM_EXPORT Status cuMemAlloc_v2(uint64_t *address, size_t size) {
  return api_call(__func__, [&] {
    uint64_t &result = pointee(address);
    result = allocate_for_user(size, MemoryUse::kDevice);
  });
}

SIM_EXPORT Status cuMemAllocPitch_v2(uint64_t *address, size_t *pitch, size_t row_bytes,
                                     size_t rows, unsigned element_bytes) {
  return api_call(__func__, [&] {
    require(element_bytes == 4 || element_bytes == 8 || element_bytes == 16, kInvalidValue,
            "elements have 4, 8 or 16 bytes");
    uint64_t &result = pointee(address);
    pointee(pitch) = align_up(row_bytes, kTextureAlignment);
    result = allocate_for_user(*pitch * rows, MemoryUse::kDevice);
  });
}

SIM_EXPORT Status cuMemFree_v2(uint64_t address) {
  return api_call(__func__, CallKind::kRelease,
                  [&] { free_for_user(address, MemoryUse::kDevice); });
}

SIM_EXPORT Status cuMemAllocHost_v2(uint64_t *address, size_t size) {
  return api_call(__func__, [&] {
    uint64_t &result = pointee(address);
    result = allocate_for_user(size, MemoryUse::kPinned);
  });
}

SIM_EXPORT Status cuMemHostAlloc(uint64_t *address, size_t size, unsigned) {
  return api_call(__func__, [&] {
    uint64_t &result = pointee(address);
    result = allocate_for_user(size, MemoryUse::kPinned);
  });
}

SIM_EXPORT Status cuMemFreeHost(uint64_t address) {
  return api_call(__func__, CallKind::kRelease,
                  [&] { free_for_user(address, MemoryUse::kPinned); });
}

SIM_EXPORT Status cuMemHostRegister_v2(uint64_t address, size_t size, unsigned) {
  return api_call(__func__, [&] {
    Device &device = current_device();
    require_unsafe_calls_allowed();
    require(address && size > 0, kInvalidValue, "the range is empty");
    if (!driver().memory.adopt(address, size)) throw Refusal{kAlreadyRegistered};
    device.allocations[address] = MemoryUse::kRegistered;
    ++unreleased(MemoryUse::kRegistered);
  });
}

SIM_EXPORT Status cuMemHostUnregister(uint64_t address) {
  return api_call(__func__, CallKind::kRelease,
                  [&] { free_for_user(address, MemoryUse::kRegistered); });
}

SIM_EXPORT Status cuMemHostGetDevicePointer_v2(uint64_t *for_device, uint64_t address, unsigned) {
  return api_call(__func__, [&] {
    const Allocation *allocation = driver().memory.find(address, 1);
    if (!allocation || !allocation->is_host()) throw Refusal{kInvalidValue};
    pointee(for_device) = address;
  });
}

SIM_EXPORT Status cuMemGetAddressRange_v2(uint64_t *start, size_t *size, uint64_t address) {
  return api_call(__func__, [&] {
    const Allocation *allocation = driver().memory.find(address, 1);
    if (!allocation) throw Refusal{kNotFound};
    if (start) *start = allocation->address;
    if (size) *size = allocation->size;
  });
}

SIM_EXPORT Status cuPointerGetAttribute(void *answer, int attribute, uint64_t address) {
  return api_call(__func__, [&] {
    const Allocation *allocation = driver().memory.find(address, 1);
    if (!answer || !allocation) throw Refusal{kInvalidValue};
    describe_pointer(answer, attribute, address, *allocation);
  });
}

// Of memory that CUDA does not know, this gives a type of 0, and leaves the other answers alone.
SIM_EXPORT Status cuPointerGetAttributes(unsigned count, const int *attributes, void **answers,
                                         uint64_t address) {
  return api_call(__func__, [&] {
    const Allocation *allocation = driver().memory.find(address, 1);
    for (unsigned i = 0; i < count; ++i) {
      if (allocation) describe_pointer(answers[i], attributes[i], address, *allocation);
      if (!allocation && attributes[i] == 2) *static_cast<unsigned *>(answers[i]) = 0;
    }
  });
}

}  // namespace sim
