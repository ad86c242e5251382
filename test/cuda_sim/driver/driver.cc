// The life of the library: start-up, the lock, forks, injected failures and the report.
#include "driver/driver.h"

#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <mutex>

namespace sim {
namespace {

std::mutex lock;
bool settings_loaded = false;
bool forked_after_init = false;

void load_settings() {
  driver().settings = Settings::from_environment();
  driver().matching_calls = driver().launches_run = 0;
  settings_loaded = true;
}

std::string without_version(std::string_view function) {
  return std::string(function.substr(0, function.find("_v")));
}

Status injected_failure(const std::string &function) {
  const InjectedFailure &failure = driver().settings.failure;
  bool matches = failure.function == "*" || failure.function == function;
  return matches && ++driver().matching_calls == failure.call_number ? failure.status : kSuccess;
}

template <class Body>
Status catching(const std::string &function, Body body) {
  try {
    return body();
  } catch (const Violation &violation) {
    report({{violation.status, function + ": " + violation.message}});
    return violation.status;
  } catch (const Refusal &refusal) {
    return refusal.status;
  } catch (const std::bad_alloc &) {
    return kOutOfMemory;
  }
}

void create_devices() {
  for (const DeviceSettings &settings : driver().settings.devices) {
    driver().devices.push_back({settings, int(driver().devices.size())});
  }
  driver().counters.devices.resize(driver().devices.size());
}

[[gnu::destructor]] void write_report() {
  if (forked_after_init) return;
  std::lock_guard guard(lock);
  std::string path = report_path();
  if (path.empty()) return;
  if (size_t mark = path.find("%p"); mark != path.npos) path.replace(mark, 2, concat(getpid()));
  std::ofstream file(path);
  file << driver().counters.to_json() << std::flush;
  if (!file) std::fprintf(stderr, "cuda-sim: cannot write %s\n", path.c_str());
}

}  // namespace

// Never destroyed, since other libraries may call the driver from their own destructors.
Driver &driver() {
  static Driver &instance = *new Driver;
  return instance;
}

Handle new_handle() {
  static Handle last = 0x1000;
  return last += 0x10;
}

void report(const Violation &violation) {
  std::fprintf(stderr, "cuda-sim: %s\n", violation.message.c_str());
  driver().counters.violations.push_back(violation.message);
}

Status api_call(std::string_view function, CallKind kind, const Action &body) {
  // Checked first: the child may have inherited the lock from a thread that it does not have.
  if (forked_after_init) return kNotInitialized;
  std::lock_guard guard(lock);
  std::string name = without_version(function);
  ++driver().counters.calls[name];
  return catching(name, [&] {
    if (!settings_loaded) load_settings();
    if (!driver().initialized && kind != CallKind::kBeforeInit) return kNotInitialized;
    Status injected = injected_failure(name);
    if (injected != kSuccess) driver().counters.failed = name;
    if (injected == kSuccess || kind == CallKind::kRelease) body();
    return injected;
  });
}

SIM_EXPORT Status cuInit(unsigned flags) {
  return api_call(__func__, CallKind::kBeforeInit, [&] {
    require(flags == 0, kInvalidValue, "the flags must be 0");
    if (driver().initialized) return;
    if (driver().settings.init_result != kSuccess) throw Refusal{driver().settings.init_result};
    if (driver().settings.devices.empty()) throw Refusal{kNoDevice};
    create_devices();
    pthread_atfork(nullptr, nullptr, [] { forked_after_init = true; });
    driver().initialized = true;
  });
}

SIM_EXPORT Status cuDriverGetVersion(int *version) {
  return api_call(__func__, CallKind::kBeforeInit,
                  [&] { pointee(version) = driver().settings.driver_version; });
}

// NVRTC calls this undocumented function without checking that it exists.
SIM_EXPORT Status cuGetExportTable(const void **, const void *) { return kNotSupported; }

// The text lasts until this thread's next call.
SIM_EXPORT const char *hexir_sim_counters() {
  thread_local std::string json;
  std::lock_guard guard(lock);
  json = driver().counters.to_json();
  return json.c_str();
}

SIM_EXPORT void hexir_sim_reset_counters() {
  std::lock_guard guard(lock);
  driver().counters.reset();
}

SIM_EXPORT Status hexir_sim_reload_settings() {
  std::lock_guard guard(lock);
  return catching(__func__, [] {
    load_settings();
    return kSuccess;
  });
}

}  // namespace sim
