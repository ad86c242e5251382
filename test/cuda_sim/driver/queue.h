// Deferred work. Nothing runs until something waits for it, and then only what it depends on.
#pragma once

#include "driver/objects.h"

namespace sim {

constexpr Handle kNullStream = 0, kLegacyStream = 1, kPerThreadStream = 2;

// Takes the three special handles too.
std::shared_ptr<Stream> stream_for(Handle handle);

// Queues the action. An empty action only orders. One that touches memory has a name.
void submit(const std::shared_ptr<Stream> &stream, Action action, std::string name = {},
            std::vector<Marker> after = {});

Marker end_of(const std::shared_ptr<Stream> &stream);
bool is_reached(const Marker &marker);

// A failure in the work becomes its device's sticky error. Only `wait_for` throws it.
void finish_work(const Marker &marker);
void finish_all_work(Device &device);
void wait_for(const Marker &marker);

}  // namespace sim
