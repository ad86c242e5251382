#include "driver/races.h"

#include "driver/driver.h"

namespace sim {
namespace {

// Work that is never waited for must not make the record grow without end.
constexpr size_t kMostRemembered = 4096;

}  // namespace

void follow(Stream &stream, const Marker &marker) {
  if (!marker.stream) return;
  Clock joined = *stream.clock;
  auto advance = [&](Handle other, uint64_t to) { joined[other] = std::max(joined[other], to); };
  for (auto [other, position] : *marker.clock) advance(other, position);
  advance(marker.stream->id, marker.position);
  stream.clock = std::make_shared<const Clock>(std::move(joined));
}

void RaceDetector::submitted(Stream &stream, Work &work) {
  work.clock = stream.clock;
  work.submitted_at = time_;
  if (!work.name.empty()) ++pending_[stream.id];
}

void RaceDetector::begin(const Stream &stream) {
  if (pending_.size() > pending_.count(stream.id) || !finished_.empty()) current_.emplace();
}

void RaceDetector::end(Stream &stream, const Work &work) {
  ++time_;
  if (--pending_[stream.id] == 0) pending_.erase(stream.id);
  if (!current_) return;
  Finished latest{work.name, stream.id, stream.finished, time_, std::move(*current_)};
  current_.reset();
  latest.footprint.reads.tidy();
  latest.footprint.writes.tidy();
  compare(latest, work);
  finished_.push_back(std::move(latest));
  if (finished_.size() > kMostRemembered) finished_.pop_front();
  if (pending_.empty()) finished_.clear();
}

void RaceDetector::compare(const Finished &latest, const Work &work) const {
  const auto &[reads, writes] = latest.footprint;
  for (auto other = finished_.rbegin(); other != finished_.rend(); ++other) {
    if (other->time <= work.submitted_at) return;
    auto followed = work.clock->find(other->stream);
    if (other->stream == latest.stream ||
        (followed != work.clock->end() && followed->second >= other->position)) {
      continue;
    }
    const Footprint &theirs = other->footprint;
    if (writes.meets(theirs.writes) || writes.meets(theirs.reads) || reads.meets(theirs.writes)) {
      return report({{kSuccess, concat(latest.name, " and ", other->name,
                                       " touch the same memory from two streams, in no order")}});
    }
  }
}

}  // namespace sim
