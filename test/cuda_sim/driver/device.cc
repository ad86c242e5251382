// What a device says about itself.
#include <cstdio>
#include <cstring>

#include "driver/driver.h"

namespace sim {
namespace {

// By their numbers in CUdevice_attribute.
std::map<int, unsigned> attributes_of(const Device &device) {
  const Chip &chip = device.chip;
  return {
      {1, kMaxBlockThreads},
      {2, kMaxBlockThreads},  // Block x, y and z
      {3, kMaxBlockThreads},
      {4, kMaxBlockZ},
      {5, kMaxGridX},
      {6, kMaxGridYZ},
      {7, kMaxGridYZ},
      {8, kDefaultSharedBytes},
      {9, 65536},  // Constant memory
      {10, kWarpSize},
      {11, 0x7fffffff},  // The pitch of a copy
      {12, 65536},       // Registers per block
      {13, 1'500'000},   // Clock, in kHz
      {14, kTextureAlignment},
      {16, chip.multiprocessors},
      {19, 1},  // Can map host memory
      {22, kMaxTextureWidth},
      {23, kMaxTextureHeight},
      {30, kTextureAlignment},   // Of surfaces
      {31, 1},                   // Concurrent kernels
      {33, device.ordinal + 1},  // PCI bus
      {36, 8'000'000},           // Memory clock, in kHz
      {37, 384},                 // Memory bus width
      {38, 6 << 20},             // L2 cache
      {39, chip.threads_per_multiprocessor},
      {40, 2},  // Copy engines
      {41, 1},  // Unified addressing
      {51, kTexturePitchAlignment},
      {56, kMaxTextureWidth},  // Of surfaces
      {57, kMaxTextureHeight},
      {70, kMaxTextureWidth},  // Of pitched textures
      {71, kMaxPitchedTextureHeight},
      {72, kMaxTexturePitch},
      {75, chip.sm / 10},
      {76, chip.sm % 10},
      {81, (chip.opt_in_shared_kib + (chip.sm >= 80)) * 1024},  // Shared memory per multiprocessor
      {82, 65536},                                              // Registers per multiprocessor
      {97, chip.opt_in_shared_kib * 1024},
      {106, 16},  // Blocks per multiprocessor
  };
}

}  // namespace

Device &device_at(int ordinal) {
  if (ordinal < 0 || size_t(ordinal) >= driver().devices.size()) throw Refusal{kInvalidDevice};
  return driver().devices[ordinal];
}

SIM_EXPORT Status cuDeviceGetCount(int *count) {
  return api_call(__func__, [&] { pointee(count) = driver().devices.size(); });
}

SIM_EXPORT Status cuDeviceGet(int *device, int ordinal) {
  return api_call(__func__, [&] { pointee(device) = device_at(ordinal).ordinal; });
}

SIM_EXPORT Status cuDeviceGetName(char *name, int capacity, int device) {
  return api_call(__func__, [&] {
    require(name && capacity > 0, kInvalidValue, "there is no room for the name");
    std::snprintf(name, capacity, "Simulated GPU (sm_%u)", device_at(device).chip.sm);
  });
}

SIM_EXPORT Status cuDeviceGetUuid_v2(std::array<char, 16> *uuid, int device) {
  return api_call(__func__, [&] {
    pointee(uuid) = {"hexir-cuda-sim"};
    uuid->back() = char(device_at(device).ordinal);
  });
}

SIM_EXPORT Status cuDeviceTotalMem_v2(size_t *bytes, int device) {
  return api_call(__func__, [&] { pointee(bytes) = device_at(device).memory_bytes; });
}

// Features that the table leaves out are absent.
SIM_EXPORT Status cuDeviceGetAttribute(int *value, int attribute, int device) {
  return api_call(__func__, [&] {
    constexpr int kLastAttribute = 147;
    if (attribute < 1 || attribute > kLastAttribute) throw Refusal{kInvalidValue};
    pointee(value) = attributes_of(device_at(device))[attribute];
  });
}

SIM_EXPORT Status cuDeviceCanAccessPeer(int *can_access, int device, int peer) {
  return api_call(__func__, [&] { pointee(can_access) = &device_at(device) != &device_at(peer); });
}

}  // namespace sim
