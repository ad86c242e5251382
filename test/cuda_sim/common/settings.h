// The HEXIR_SIM_* environment variables.
#pragma once

#include <string>
#include <vector>

#include "common/chip.h"
#include "common/status.h"

namespace sim {

// Picks launches by kernel name, or one launch by its number.
struct LaunchSelector {
  std::string text;

  bool matches(const std::string &kernel, uint64_t launch_number) const {
    return text == kernel || text == std::to_string(launch_number);
  }
};

struct InjectedFailure {
  std::string function;  // "*" is any.
  uint64_t call_number = 0;
  Status status = kOutOfMemory;
};

struct DeviceSettings {
  Chip chip;
  uint64_t memory_bytes;
};

struct Settings {
  std::vector<DeviceSettings> devices;
  int driver_version = 0;
  Status init_result = kSuccess;
  InjectedFailure failure;
  LaunchSelector corrupt;
  LaunchSelector fault;
  uint64_t watchdog = 0;
  std::string log_path;

  static Settings from_environment();
};

// Read at exit, so that a report is written even if the driver was never called.
std::string report_path();

}  // namespace sim
