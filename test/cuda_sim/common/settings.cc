#include "common/settings.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <string_view>

namespace sim {
namespace {

std::string variable(const char *name, const char *fallback = "") {
  const char *value = std::getenv(concat("HEXIR_SIM_", name).c_str());
  return value && *value ? value : fallback;
}

[[noreturn]] void malformed(const char *name) {
  violate(kInvalidValue, "HEXIR_SIM_", name, "=", variable(name), " is not understood");
}

std::vector<std::string> split(const std::string &text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

uint64_t parse_number(std::string_view text, const char *name) {
  uint64_t value = 0;
  auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) malformed(name);
  return value;
}

uint64_t number(const char *name, const char *fallback) {
  return parse_number(variable(name, fallback), name);
}

// The last entry of a list serves all later devices.
std::string entry_for_device(const char *name, const char *fallback, size_t device) {
  std::vector<std::string> entries = split(variable(name, fallback), ',');
  return entries[std::min(device, entries.size() - 1)];
}

Chip parse_chip(const std::string &text) {
  if (text.rfind("sm_", 0) != 0) malformed("CHIP");
  const Chip *chip = find_chip(parse_number(text.substr(3), "CHIP"));
  if (!chip) malformed("CHIP");
  return *chip;
}

uint64_t parse_memory(const std::string &text) {
  for (auto [unit, shift] : {std::pair{"KiB", 10}, {"MiB", 20}, {"GiB", 30}}) {
    if (text.size() > 3 && text.substr(text.size() - 3) == unit) {
      return parse_number(text.substr(0, text.size() - 3), "MEMORY") << shift;
    }
  }
  return parse_number(text, "MEMORY");
}

InjectedFailure parse_failure(const std::string &text) {
  if (text.empty()) return {};
  std::vector<std::string> fields = split(text, ':');
  if (fields.size() != 2 && fields.size() != 3) malformed("FAIL");
  InjectedFailure failure{fields[0], parse_number(fields[1], "FAIL")};
  if (fields.size() == 3) failure.status = Status(parse_number(fields[2], "FAIL"));
  return failure;
}

}  // namespace

Settings Settings::from_environment() {
  constexpr uint64_t kMaxDevices = 64;
  Settings settings;
  uint64_t device_count = number("DEVICES", "1");
  if (device_count > kMaxDevices) malformed("DEVICES");
  for (size_t device = 0; device < device_count; ++device) {
    settings.devices.push_back({parse_chip(entry_for_device("CHIP", "sm_86", device)),
                                parse_memory(entry_for_device("MEMORY", "8GiB", device))});
  }
  settings.driver_version = int(number("DRIVER", "13090"));
  settings.init_result = Status(number("INIT_RESULT", "0"));
  settings.failure = parse_failure(variable("FAIL"));
  settings.corrupt.text = variable("CORRUPT");
  settings.fault.text = variable("FAULT");
  settings.watchdog = number("WATCHDOG", "1000000000");
  settings.log_path = variable("LOG");
  return settings;
}

std::string report_path() { return variable("REPORT"); }

}  // namespace sim
