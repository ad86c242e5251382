#include "common/counters.h"

#include "common/status.h"

namespace sim {
namespace {

using Items = std::vector<std::string>;

std::string quote(const std::string &text) {
  std::string quoted = "\"";
  for (char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c >= ' ' && c <= '~' ? c : '?';
  }
  return quoted + '"';
}

std::string join(const Items &items, const char *separator = ", ") {
  std::string text;
  for (const std::string &item : items) text += (text.empty() ? "" : separator) + item;
  return text;
}

std::string object(const Items &members) { return "{" + join(members) + "}"; }
std::string array(const Items &items) { return "[" + join(items) + "]"; }

std::string member(const std::string &key, const std::string &json) {
  return quote(key) + ": " + json;
}

std::string member(const std::string &key, uint64_t value) {
  return member(key, std::to_string(value));
}

std::string members(const KernelCounters &kernel) {
#define SIM_MEMBER(name) member(#name, kernel.name),
  return join({SIM_KERNEL_COUNTERS(SIM_MEMBER)});
#undef SIM_MEMBER
}

std::string members(const MemoryGauge &gauge) {
  return join(
      {member("live_bytes", gauge.live_bytes), member("high_water_bytes", gauge.high_water_bytes)});
}

std::string members(const std::string &direction, const CopyCounters &counters) {
  return join({member(direction + "_copies", counters.copies),
               member(direction + "_bytes", counters.bytes)});
}

std::string nonzero_counts(const std::map<std::string, uint64_t> &counts) {
  Items items;
  for (const auto &[name, count] : counts) {
    if (count) items.push_back(member(name, count));
  }
  return object(items);
}

MemoryGauge restarted(const MemoryGauge &gauge) { return {gauge.live_bytes, gauge.live_bytes}; }

}  // namespace

void Counters::reset() {
  Counters fresh;
  fresh.memory = restarted(memory);
  for (const DeviceCounters &device : devices)
    fresh.devices.push_back({0, restarted(device.memory)});
  fresh.unreleased = unreleased;
  *this = fresh;
}

std::string Counters::to_json() const {
  KernelCounters total;
  Items kernel_items, device_items, image_items, violation_items;
  for (const auto &[name, kernel] : kernels) {
#define SIM_ADD(field) total.field += kernel.field;
    SIM_KERNEL_COUNTERS(SIM_ADD)
#undef SIM_ADD
    kernel_items.push_back(member(name, object({members(kernel)})));
  }
  for (const DeviceCounters &device : devices) {
    device_items.push_back(object({member("launches", device.launches), members(device.memory)}));
  }
  for (const OfferedImage &image : images) {
    image_items.push_back(
        object({member("kind", quote(image.kind)), member("chip", quote(concat("sm_", image.sm))),
                member("result", image.result)}));
  }
  for (const std::string &message : violations) violation_items.push_back(quote(message));

  Items lines = {
      members(total),
      member("kernels", object(kernel_items)),
      members("htod", htod),
      members("dtoh", dtoh),
      members("dtod", dtod),
      members("peer", peer),
      member("last_upload_source", last_upload_source),
      member("memsets", memsets),
      member("graph_launches", graph_launches),
      member("contexts_created", contexts_created),
      member("allocations", allocations),
      member("pinned_allocations", pinned_allocations),
      members(memory),
      member("devices", array(device_items)),
      member("images", array(image_items)),
      member("calls", nonzero_counts(calls)),
      member("failed", quote(failed)),
      member("leaks", nonzero_counts(unreleased)),
      member("violations", array(violation_items)),
  };
  return "{\n  " + join(lines, ",\n  ") + "\n}\n";
}

}  // namespace sim
