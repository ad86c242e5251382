// The objects behind the API's handles.
#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <thread>
#include <vector>

#include "common/settings.h"
#include "isa/builder.h"
#include "machine/texture.h"

namespace sim {

// Handles are numbers that are never reused, so a stale one is always recognised.
using Handle = uint64_t;
using Action = std::function<void()>;

Handle new_handle();

struct Stream;

// For other streams, by their ids, how many pieces of their work are sure to come first.
using Clock = std::map<Handle, uint64_t>;

// The point at which a stream has finished its first `position` pieces of work.
struct Marker {
  std::shared_ptr<Stream> stream;
  uint64_t position = 0;
  std::shared_ptr<const Clock> clock = {};
};

struct Work {
  std::vector<Marker> after;
  Action action;
  std::string name;  // Empty if it touches no memory.
  std::shared_ptr<const Clock> clock = {};
  uint64_t submitted_at = 0;
};

enum class CaptureMode { kGlobal, kThreadLocal, kRelaxed };

struct Capture {
  CaptureMode mode;
  std::thread::id thread;
  bool is_invalid = false;
};

struct Stream {
  int device;
  bool blocking;  // Ordered with the legacy stream.
  std::deque<Work> pending = {};
  uint64_t finished = 0;
  bool polled = false;
  Handle id = new_handle();
  std::shared_ptr<const Clock> clock = std::make_shared<Clock>();  // Of its next work.
  std::optional<Capture> capture = {};
};

struct Event {
  using Time = std::chrono::steady_clock::time_point;

  int device;
  bool timed;
  Marker marker = {};
  std::shared_ptr<Time> time = {};
  bool polled = false;
};

// The layout of CUDA_KERNEL_NODE_PARAMS_v1.
struct KernelCall {
  Handle function;
  unsigned grid[3], block[3], dynamic_shared_bytes;
  void **arguments, **extra;
};

struct GraphNode {
  Handle handle;
  std::vector<Handle> after;
  Action action;
};

struct Graph {
  int device;
  std::map<Handle, GraphNode> nodes = {};
};

struct ExecutableGraph {
  int device;
  Handle source;
  std::shared_ptr<std::vector<GraphNode>> steps;  // Shared with the launches that are queued.
  Marker last_launch = {};
};

struct Function {
  int device;
  Kernel kernel;
  unsigned dynamic_shared_limit;
};

struct Module {
  int device;
  std::map<std::string, Handle> functions = {};
  GlobalAddresses globals = {};
};

struct Array {
  int device;
  Image image;
  bool allows_surfaces;
};

enum class MemoryUse { kDevice, kPinned, kRegistered, kInternal };

// A device and its primary context.
struct Device : DeviceSettings {
  int ordinal = 0;
  unsigned retain_count = 0;
  Status sticky_error = kSuccess;
  uint64_t enabled_peers = 0;                      // One bit each.
  std::map<uint64_t, MemoryUse> allocations = {};  // By address.
  std::shared_ptr<Stream> legacy_stream = {};
  std::map<std::thread::id, std::shared_ptr<Stream>> per_thread_streams = {};
  std::vector<std::shared_ptr<Stream>> streams = {};  // All that may have work, destroyed or not.
};

}  // namespace sim
