// The driver's state, and the wrapper that every exported function goes through.
#pragma once

#include <string_view>

#include "common/counters.h"
#include "driver/objects.h"
#include "driver/races.h"
#include "machine/address_space.h"

#define SIM_EXPORT extern "C" __attribute__((visibility("default")))

namespace sim {

template <class Map, class Predicate>
void erase_where(Map &map, Predicate holds_for_value) {
  for (auto entry = map.begin(); entry != map.end();) {
    entry = holds_for_value(entry->second) ? map.erase(entry) : std::next(entry);
  }
}

template <class T>
class Registry {
 public:
  Registry(const char *kind, Counters &counters) : kind_(kind), counters_(counters) {}

  Handle add(T object) {
    Handle handle = new_handle();
    objects_[handle] = std::make_shared<T>(std::move(object));
    ++counters_.unreleased[kind_];
    return handle;
  }

  const std::shared_ptr<T> &operator[](Handle handle) const {
    require(objects_.count(handle), kInvalidHandle, "the handle is no live ", kind_);
    return objects_.at(handle);
  }

  std::shared_ptr<T> remove(Handle handle) {
    std::shared_ptr<T> object = (*this)[handle];
    objects_.erase(handle);
    --counters_.unreleased[kind_];
    return object;
  }

  // For a context's end. The objects still count as leaked.
  void drop_all_on(int device) {
    erase_where(objects_, [&](const auto &object) { return object->device == device; });
  }

 private:
  const char *kind_;
  Counters &counters_;
  std::map<Handle, std::shared_ptr<T>> objects_;
};

// One lock guards all of this, and kernels run while it is held.
struct Driver {
  Settings settings;
  Counters counters;
  bool initialized = false;
  uint64_t matching_calls = 0;  // For HEXIR_SIM_FAIL.
  uint64_t launches_run = 0;    // For HEXIR_SIM_CORRUPT and HEXIR_SIM_FAULT.

  std::vector<Device> devices;
  AddressSpace memory;
  ImageViews views;
  RaceDetector races;
  std::map<Handle, Function> functions;
  Registry<Stream> streams{"stream", counters};
  Registry<Event> events{"event", counters};
  Registry<Module> modules{"module", counters};
  Registry<Graph> graphs{"graph", counters};
  Registry<ExecutableGraph> executable_graphs{"executable_graph", counters};
  Registry<Array> arrays{"array", counters};
};

Driver &driver();

enum class CallKind {
  kOrdinary,
  kBeforeInit,
  kRelease,  // Takes effect even if a failure is injected, so that the caller can leak nothing.
};

// Locks, counts, injects failures, and turns exceptions into a status.
Status api_call(std::string_view function, CallKind kind, const Action &body);
inline Status api_call(std::string_view function, const Action &body) {
  return api_call(function, CallKind::kOrdinary, body);
}

void report(const Violation &violation);

template <class T>
T &pointee(T *pointer) {
  require(pointer, kInvalidValue, "a pointer argument is null");
  return *pointer;
}

Device &device_at(int ordinal);
// The device of this thread's current context, even if it has a sticky error.
Device &context_device();
void check_healthy(const Device &device);
// Both of the above.
Device &current_device();

// Checks the call and copies its arguments.
Action prepare_launch(const KernelCall &call);

uint64_t allocate_on(Device &device, uint64_t size, MemoryUse use);
void release_allocation(Device &owner, uint64_t address);

}  // namespace sim
