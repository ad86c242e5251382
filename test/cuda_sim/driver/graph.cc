// Stream capture and graphs. A graph replays its nodes in the order of their capture.
#include <algorithm>

#include "driver/driver.h"
#include "driver/queue.h"

namespace sim {
namespace {

void instantiate(Handle *executable, Handle graph) {
  Handle &result = pointee(executable);
  result =
      driver().executable_graphs.add({current_device().ordinal, driver().graphs[graph]->nodes});
}

}  // namespace

SIM_EXPORT Status cuStreamBeginCapture_v2(Handle handle, CaptureMode mode) {
  return api_call(__func__, [&] {
    require(handle > kLegacyStream, kCaptureUnsupported, "the legacy stream cannot capture");
    Stream &stream = *stream_for(handle);
    check_healthy(device_at(stream.device));
    require(!stream.captured.is_active(), kIllegalState, "the stream is already capturing");
    auto capture = std::make_shared<Capture>(Capture{&stream, mode, std::this_thread::get_id()});
    stream.captured = {capture, {}};
    driver().captures.push_back(capture);
  });
}

SIM_EXPORT Status cuStreamEndCapture(Handle handle, Handle *graph) {
  return api_call(__func__, CallKind::kRelease, [&] {
    pointee(graph) = 0;
    Stream &stream = *stream_for(handle);
    require(stream.captured.is_active(), kIllegalState, "the stream is not capturing");
    Capture &capture = *stream.captured.capture;
    require(capture.origin == &stream, kCaptureUnmatched, "another stream began this capture");
    require(capture.mode == kCaptureRelaxed || capture.thread == std::this_thread::get_id(),
            kCaptureWrongThread, "another thread began this capture");
    end_capture(stream);

    if (driver().call_is_failing) return;
    if (capture.invalidated) throw Refusal{kCaptureInvalidated};
    const std::vector<bool> &follows = stream.captured.follows;
    require(size_t(std::count(follows.begin(), follows.end(), true)) == capture.nodes.size(),
            kCaptureUnjoined, "the stream has not waited for all the work that it forked");
    auto nodes = std::make_shared<const std::vector<Action>>(std::move(capture.nodes));
    *graph = driver().graphs.add({stream.device, nodes});
  });
}

SIM_EXPORT Status cuStreamIsCapturing(Handle handle, int *state) {
  return api_call(__func__, [&] {
    enum { kNone, kActive, kInvalidated };
    const CapturePoint &point = stream_for(handle)->captured;
    pointee(state) = !point.is_active()           ? kNone
                     : point.capture->invalidated ? kInvalidated
                                                  : kActive;
  });
}

SIM_EXPORT Status cuThreadExchangeStreamCaptureMode(CaptureMode *mode) {
  return api_call(__func__, [&] { std::swap(pointee(mode), thread_capture_mode()); });
}

SIM_EXPORT Status cuGraphInstantiateWithFlags(Handle *executable, Handle graph, uint64_t) {
  return api_call(__func__, [&] { instantiate(executable, graph); });
}

SIM_EXPORT Status cuGraphInstantiate_v2(Handle *executable, Handle graph, Handle *, char *,
                                        size_t) {
  return api_call(__func__, [&] { instantiate(executable, graph); });
}

SIM_EXPORT Status cuGraphLaunch(Handle executable, Handle stream_handle) {
  return api_call(__func__, [&] {
    Graph &graph = *driver().executable_graphs[executable];
    std::shared_ptr<Stream> stream = stream_for(stream_handle);
    forbid_while_capturing(*stream);
    Action replay = [nodes = graph.nodes] {
      ++driver().counters.graph_launches;
      for (const Action &node : *nodes) node();
    };
    // An executable graph never overlaps itself.
    submit(stream, replay, {graph.last_launch});
    graph.last_launch = end_of(stream);
  });
}

SIM_EXPORT Status cuGraphDestroy(Handle graph) {
  return api_call(__func__, CallKind::kRelease, [&] { driver().graphs.remove(graph); });
}

SIM_EXPORT Status cuGraphExecDestroy(Handle executable) {
  return api_call(__func__, CallKind::kRelease,
                  [&] { driver().executable_graphs.remove(executable); });
}

}  // namespace sim
