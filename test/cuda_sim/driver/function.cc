// A kernel's attributes, and launching it.
#include <cstring>

#include "driver/driver.h"
#include "driver/queue.h"
#include "machine/launch.h"

namespace sim {
namespace {

// CUfunction_attribute
enum Attribute {
  kMaxThreads = 0,
  kStaticSharedBytes = 1,
  kLocalBytes = 3,
  kDynamicSharedLimit = 8,
  kSharedCarveout = 9,
};

Function &function_for(Handle handle) {
  require(driver().functions.count(handle), kInvalidHandle, "the handle is no loaded function");
  return driver().functions.at(handle);
}

uint64_t max_threads(const Kernel &kernel) {
  std::optional<Dim3> limit =
      kernel.required_threads ? kernel.required_threads : kernel.max_threads;
  return limit ? std::min<uint64_t>(ptx::volume(*limit), kMaxBlockThreads) : kMaxBlockThreads;
}

bool fits(const Dim3 &size, const Dim3 &limit) {
  return ptx::volume(size) && size[0] <= limit[0] && size[1] <= limit[1] && size[2] <= limit[2];
}

void check_shape(const Function &function, const LaunchShape &shape) {
  const Kernel &kernel = function.kernel;
  auto check_size = [&](bool holds, const char *what, const Dim3 &size, const char *problem) {
    require(holds, kInvalidValue, "kernel ", kernel.name, ": the ", what, " (", size[0], ",",
            size[1], ",", size[2], ") ", problem);
  };
  check_size(fits(shape.grid, {kMaxGridX, kMaxGridYZ, kMaxGridYZ}), "grid", shape.grid,
             "is empty or too large");
  check_size(fits(shape.block, {kMaxBlockThreads, kMaxBlockThreads, kMaxBlockZ}) &&
                 ptx::volume(shape.block) <= kMaxBlockThreads,
             "block", shape.block, "is empty or too large");
  check_size(shape.block == kernel.required_threads.value_or(shape.block), "block", shape.block,
             "differs from .reqntid");
  check_size(ptx::volume(shape.block) <= max_threads(kernel), "block", shape.block,
             "exceeds .maxntid");
  require(shape.dynamic_shared_bytes <= function.dynamic_shared_limit, kInvalidValue, "kernel ",
          kernel.name, ": ", shape.dynamic_shared_bytes,
          " bytes of dynamic shared memory exceed its limit of ", function.dynamic_shared_limit);
}

// `extra` lists keys and values up to a null key, and gives all the arguments as one buffer.
std::vector<uint8_t> unpack_extra(const Kernel &kernel, void **extra) {
  constexpr uintptr_t kBufferKey = 1, kSizeKey = 2;
  std::map<uintptr_t, void *> entries;
  for (; extra[0]; extra += 2) entries[reinterpret_cast<uintptr_t>(extra[0])] = extra[1];
  const uint8_t *buffer = &pointee(static_cast<uint8_t *>(entries[kBufferKey]));
  require(pointee(static_cast<size_t *>(entries[kSizeKey])) >= kernel.parameter_bytes,
          kInvalidValue, "the buffer of arguments is too small");
  return {buffer, buffer + kernel.parameter_bytes};
}

std::vector<uint8_t> pack_arguments(const Kernel &kernel, void **arguments, void **extra) {
  require(!arguments || !extra, kInvalidValue, "the arguments are given twice");
  if (extra) return unpack_extra(kernel, extra);
  std::vector<uint8_t> bytes(kernel.parameter_bytes);
  for (size_t index = 0; index < kernel.parameters.size(); ++index) {
    require(arguments && arguments[index], kInvalidValue, "argument ", index, " is missing");
    auto [offset, size] = kernel.parameters[index];
    std::memcpy(&bytes[offset], arguments[index], size);
  }
  return bytes;
}

void run_kernel(Handle handle, const LaunchShape &shape, const std::vector<uint8_t> &arguments) {
  Driver &state = driver();
  require(state.functions.count(handle), kLaunchFailed, "a graph's module has been unloaded");
  const Function &function = state.functions.at(handle);
  const Kernel &kernel = function.kernel;
  uint64_t number = ++state.launches_run;
  KernelCounters &counters = state.counters.kernels[kernel.name];
  ++counters.launches;
  ++state.counters.devices[function.device].launches;
  if (state.settings.fault.matches(kernel.name, number)) throw Refusal{kIllegalAddress};
  Launch launch{kernel,
                shape,
                arguments,
                state.memory,
                state.views,
                function.device,
                device_at(function.device).enabled_peers | 1ull << function.device,
                state.settings.corrupt.matches(kernel.name, number),
                state.settings.watchdog,
                counters,
                state.races.footprint()};
  run_grid(launch);
}

}  // namespace

Action prepare_launch(const KernelCall &call) {
  const auto &[handle, grid, block, dynamic_shared_bytes, arguments, extra] = call;
  const Function &function = function_for(handle);
  require(function.device == current_device().ordinal, kInvalidHandle,
          "the function belongs to another context");
  LaunchShape shape{
      {grid[0], grid[1], grid[2]}, {block[0], block[1], block[2]}, dynamic_shared_bytes};
  check_shape(function, shape);
  return [handle = handle, shape, bytes = pack_arguments(function.kernel, arguments, extra)] {
    run_kernel(handle, shape, bytes);
  };
}

SIM_EXPORT Status cuFuncGetAttribute(int *value, Attribute attribute, Handle handle) {
  return api_call(__func__, [&] {
    const Function &function = function_for(handle);
    const std::map<Attribute, int> known = {
        {kMaxThreads, max_threads(function.kernel)},
        {kStaticSharedBytes, function.kernel.static_shared_bytes},
        {kLocalBytes, function.kernel.local_bytes},
        {kDynamicSharedLimit, function.dynamic_shared_limit},
    };
    if (!known.count(attribute)) throw Refusal{kNotSupported};
    pointee(value) = known.at(attribute);
  });
}

SIM_EXPORT Status cuFuncSetAttribute(Handle handle, Attribute attribute, int value) {
  return api_call(__func__, [&] {
    Function &function = function_for(handle);
    if (attribute == kSharedCarveout) return;
    require(attribute == kDynamicSharedLimit, kInvalidValue, "the attribute cannot be set");
    unsigned chip_limit = device_at(function.device).chip.opt_in_shared_kib * 1024;
    if (unsigned(value) > chip_limit - function.kernel.static_shared_bytes) {
      throw Refusal{kInvalidValue};
    }
    function.dynamic_shared_limit = value;
  });
}

SIM_EXPORT Status cuLaunchKernel(Handle handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z,
                                 unsigned dynamic_shared_bytes, Handle stream_handle,
                                 void **arguments, void **extra) {
  return api_call(__func__, [&] {
    Action launch = prepare_launch({handle,
                                    {grid_x, grid_y, grid_z},
                                    {block_x, block_y, block_z},
                                    dynamic_shared_bytes,
                                    arguments,
                                    extra});
    std::shared_ptr<Stream> stream = stream_for(stream_handle);
    require(stream->device == current_device().ordinal, kInvalidHandle,
            "the stream belongs to another context");
    submit(stream, launch, "kernel " + function_for(handle).kernel.name);
  });
}

}  // namespace sim
