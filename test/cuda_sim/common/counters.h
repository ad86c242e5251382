// What the simulator counts. README.md explains each figure.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace sim {

#define SIM_KERNEL_COUNTERS(X) \
  X(launches)                  \
  X(blocks)                    \
  X(instructions)              \
  X(global_sectors_fetched)    \
  X(global_bytes_used)         \
  X(shared_cycles)             \
  X(shared_conflict_cycles)    \
  X(texture_reads)             \
  X(surface_writes)

struct KernelCounters {
#define SIM_FIELD(name) uint64_t name = 0;
  SIM_KERNEL_COUNTERS(SIM_FIELD)
#undef SIM_FIELD
};

struct MemoryGauge {
  uint64_t live_bytes = 0;
  uint64_t high_water_bytes = 0;

  void add(int64_t bytes) {
    live_bytes += bytes;
    high_water_bytes = std::max(high_water_bytes, live_bytes);
  }
};

struct DeviceCounters {
  uint64_t launches = 0;
  MemoryGauge memory;
};

struct CopyCounters {
  uint64_t copies = 0;
  uint64_t bytes = 0;
};

struct OfferedImage {
  std::string kind;
  unsigned sm = 0;
  int result = 0;
};

struct Counters {
  std::map<std::string, KernelCounters> kernels;
  CopyCounters htod, dtoh, dtod, peer;
  uint64_t last_upload_source = 0;
  uint64_t memsets = 0;
  uint64_t graph_launches = 0;
  uint64_t contexts_created = 0;
  uint64_t allocations = 0;
  uint64_t pinned_allocations = 0;
  MemoryGauge memory;
  std::vector<DeviceCounters> devices;
  std::vector<OfferedImage> images;
  std::map<std::string, uint64_t> calls;
  std::map<std::string, uint64_t> unreleased;  // By kind of object.
  std::string failed;                          // The function that HEXIR_SIM_FAIL hit.
  std::vector<std::string> violations;

  // Keeps what describes the present: live memory and unreleased objects.
  void reset();
  std::string to_json() const;
};

}  // namespace sim
