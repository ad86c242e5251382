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

struct Stream;

// The point at which a stream has finished its first `position` pieces of work.
struct Marker {
  std::shared_ptr<Stream> stream;
  uint64_t position = 0;
};

struct Work {
  std::vector<Marker> after;
  Action action;
};

enum CaptureMode { kCaptureGlobal, kCaptureThreadLocal, kCaptureRelaxed };

struct Capture {
  const Stream *origin;
  CaptureMode mode;
  std::thread::id thread;
  std::vector<Action> nodes = {};
  bool invalidated = false;
  bool ended = false;
};

// A place in a capture: which of its nodes come before it.
struct CapturePoint {
  std::shared_ptr<Capture> capture;
  std::vector<bool> follows;

  bool is_active() const { return capture && !capture->ended; }
};

struct Stream {
  int device;
  bool blocking;  // Ordered with the legacy stream.
  std::deque<Work> pending = {};
  uint64_t finished = 0;
  bool polled = false;
  CapturePoint captured = {};
};

struct Event {
  using Time = std::chrono::steady_clock::time_point;

  int device;
  bool timed;
  Marker marker = {};
  std::shared_ptr<Time> time = {};
  bool polled = false;
  CapturePoint captured = {};
};

struct Graph {
  int device;
  std::shared_ptr<const std::vector<Action>> nodes;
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

enum class MemoryUse { kDevice, kPinned, kInternal };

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
