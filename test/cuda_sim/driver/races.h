// Finds work on two streams that touches the same memory with nothing to order it.
//
// Work runs only when the host waits for it, so what has run is ordered before all that is
// submitted later. That leaves work that is pending at the same time, and one stream alone costs
// nothing.
#pragma once

#include "driver/objects.h"
#include "machine/footprint.h"

namespace sim {

// Makes the stream's later work follow all that the marker does.
void follow(Stream &stream, const Marker &marker);

class RaceDetector {
 public:
  void submitted(Stream &stream, Work &work);
  // These two go around the run of each piece of work that has a name.
  void begin(const Stream &stream);
  void end(Stream &stream, const Work &work);

  // Where the running work notes its accesses; null if it cannot race.
  Footprint *footprint() { return current_ ? &*current_ : nullptr; }

 private:
  struct Finished {
    std::string name;
    Handle stream;
    uint64_t position, time;
    Footprint footprint;
  };

  void compare(const Finished &latest, const Work &work) const;

  uint64_t time_ = 0;                   // Counts the named work that has run.
  std::map<Handle, uint64_t> pending_;  // Named work, for each stream that has any.
  std::optional<Footprint> current_;
  std::deque<Finished> finished_;
};

}  // namespace sim
