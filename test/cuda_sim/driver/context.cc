// Primary contexts, and each thread's stack of them. A context's handle is its Device.
#include "driver/capture.h"
#include "driver/driver.h"
#include "driver/queue.h"

namespace sim {
namespace {

// A plain array has no destructor, so it still works in a thread's last moments.
struct ContextStack {
  std::array<Device *, 64> entries;
  size_t depth;

  Device *top() const { return depth ? entries[depth - 1] : nullptr; }
  void push(Device &context) {
    require(depth < entries.size(), kInvalidContext, "contexts are pushed but never popped");
    entries[depth++] = &context;
  }
};
thread_local ContextStack stack;

Device &live_context(const Device *context) {
  for (Device &device : driver().devices) {
    if (&device == context && device.retain_count) return device;
  }
  violate(kInvalidContext, context ? "the context is not retained" : "no context is current");
}

void destroy_contents(Device &device) {
  finish_all_work(device);
  int ordinal = device.ordinal;
  Driver &state = driver();
  state.streams.drop_all_on(ordinal);
  state.events.drop_all_on(ordinal);
  state.modules.drop_all_on(ordinal);
  state.graphs.drop_all_on(ordinal);
  state.executable_graphs.drop_all_on(ordinal);
  state.arrays.drop_all_on(ordinal);
  erase_where(state.functions, [&](const Function &f) { return f.device == ordinal; });
  erase_where(state.views, [&](const ImageView &view) { return view.device == ordinal; });
  while (!device.allocations.empty()) release_allocation(device, device.allocations.begin()->first);
  device.enabled_peers = 0;
  device.legacy_stream = nullptr;
  device.per_thread_streams.clear();
  device.streams.clear();
}

}  // namespace

Device &context_device() { return live_context(stack.top()); }

void check_healthy(const Device &device) {
  if (device.sticky_error != kSuccess) throw Refusal{device.sticky_error};
}

Device &current_device() {
  check_healthy(context_device());
  return context_device();
}

SIM_EXPORT Status cuDevicePrimaryCtxRetain(Device **context, int device) {
  return api_call(__func__, [&] {
    check_healthy(device_at(device));
    pointee(context) = &device_at(device);
    if (++device_at(device).retain_count == 1) ++driver().counters.contexts_created;
    ++driver().counters.unreleased["context"];
  });
}

SIM_EXPORT Status cuDevicePrimaryCtxRelease_v2(int ordinal) {
  return api_call(__func__, CallKind::kRelease, [&] {
    Device &device = live_context(&device_at(ordinal));
    --driver().counters.unreleased["context"];
    if (--device.retain_count == 0) destroy_contents(device);
  });
}

SIM_EXPORT Status cuDevicePrimaryCtxReset_v2(int ordinal) {
  return api_call(__func__, [&] {
    destroy_contents(device_at(ordinal));
    device_at(ordinal).sticky_error = kSuccess;
  });
}

SIM_EXPORT Status cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
  return api_call(__func__, [&] {
    pointee(flags) = 0;
    pointee(active) = device_at(device).retain_count > 0;
  });
}

SIM_EXPORT Status cuCtxPushCurrent_v2(Device *context) {
  return api_call(__func__, [&] { stack.push(live_context(context)); });
}

SIM_EXPORT Status cuCtxPopCurrent_v2(Device **context) {
  return api_call(__func__, CallKind::kRelease, [&] {
    require(stack.depth, kInvalidContext, "no context is current");
    if (context) *context = stack.top();
    --stack.depth;
  });
}

SIM_EXPORT Status cuCtxSetCurrent(Device *context) {
  return api_call(__func__, [&] {
    if (context) live_context(context);
    if (stack.depth) --stack.depth;
    if (context) stack.push(*context);
  });
}

SIM_EXPORT Status cuCtxGetCurrent(Device **context) {
  return api_call(__func__, [&] { pointee(context) = stack.top(); });
}

SIM_EXPORT Status cuCtxGetDevice(int *device) {
  return api_call(__func__, [&] {
    if (!stack.top()) throw Refusal{kInvalidContext};
    pointee(device) = context_device().ordinal;
  });
}

SIM_EXPORT Status cuCtxSynchronize() {
  return api_call(__func__, [&] {
    Device &device = current_device();
    require_no_capture(device);
    finish_all_work(device);
    check_healthy(device);
  });
}

SIM_EXPORT Status cuCtxEnablePeerAccess(Device *peer, unsigned flags) {
  return api_call(__func__, [&] {
    Device &device = current_device();
    require(flags == 0 && peer != &device, kInvalidValue, "needs another context, and no flags");
    uint64_t bit = 1ull << live_context(peer).ordinal;
    if (device.enabled_peers & bit) throw Refusal{kPeerEnabled};
    device.enabled_peers |= bit;
  });
}

}  // namespace sim
