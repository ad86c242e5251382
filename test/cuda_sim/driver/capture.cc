// Stream capture, as far as what invalidates it. No work can be captured.
#include "driver/capture.h"

#include <utility>

#include "driver/driver.h"
#include "driver/queue.h"

namespace sim {
namespace {

thread_local CaptureMode thread_mode = CaptureMode::kGlobal;

template <class Predicate>
bool invalidate_where(const Device &device, Predicate holds) {
  bool found = false;
  for (const std::shared_ptr<Stream> &stream : device.streams) {
    if (stream->capture && holds(*stream)) found = stream->capture->is_invalid = true;
  }
  return found;
}

bool is_legacy(const Stream &stream) {
  return &stream == device_at(stream.device).legacy_stream.get();
}

}  // namespace

void require_no_capture(const Stream &stream) {
  const Device &device = device_at(stream.device);
  require(!invalidate_where(device, [&](const Stream &other) { return &other == &stream; }),
          kCaptureUnsupported, "the stream is being captured");
  require(!is_legacy(stream) ||
              !invalidate_where(device, [](const Stream &other) { return other.blocking; }),
          kCaptureImplicit, "a blocking stream is being captured");
}

void require_no_capture(const Device &device) {
  require(!invalidate_where(device, [](const Stream &) { return true; }), kCaptureUnsupported,
          "a stream of the context is being captured");
}

void require_unsafe_calls_allowed() {
  auto forbids = [](const Stream &stream) {
    const Capture &capture = *stream.capture;
    if (capture.thread == std::this_thread::get_id()) return capture.mode != CaptureMode::kRelaxed;
    return capture.mode == CaptureMode::kGlobal && thread_mode == CaptureMode::kGlobal;
  };
  for (const Device &device : driver().devices) {
    require(thread_mode == CaptureMode::kRelaxed || !invalidate_where(device, forbids),
            kCaptureUnsupported, "the call is unsafe during a stream capture");
  }
}

SIM_EXPORT Status cuStreamBeginCapture_v2(Handle handle, CaptureMode mode) {
  return api_call(__func__, [&] {
    std::shared_ptr<Stream> stream = stream_for(handle);
    require(!is_legacy(*stream) && !stream->capture, kCaptureUnsupported,
            "the stream is the legacy one, or is being captured");
    stream->capture = Capture{mode, std::this_thread::get_id()};
  });
}

SIM_EXPORT Status cuStreamEndCapture(Handle handle, Handle *graph) {
  return api_call(__func__, [&] {
    std::shared_ptr<Stream> stream = stream_for(handle);
    std::optional<Capture> capture = std::exchange(stream->capture, std::nullopt);
    require(capture.has_value(), kInvalidValue, "the stream is not being captured");
    if (capture->is_invalid) throw Refusal{kCaptureInvalidated};
    pointee(graph) = driver().graphs.add({stream->device});
  });
}

SIM_EXPORT Status cuStreamIsCapturing(Handle handle, int *status) {
  return api_call(__func__, [&] {
    std::shared_ptr<Stream> stream = stream_for(handle);
    for (const std::shared_ptr<Stream> &other : device_at(stream->device).streams) {
      if (is_legacy(*stream) && other->capture && other->blocking) throw Refusal{kCaptureImplicit};
    }
    pointee(status) = stream->capture ? 1 + stream->capture->is_invalid : 0;
  });
}

SIM_EXPORT Status cuThreadExchangeStreamCaptureMode(CaptureMode *mode) {
  return api_call(__func__, CallKind::kRelease, [&] { std::swap(pointee(mode), thread_mode); });
}

}  // namespace sim
