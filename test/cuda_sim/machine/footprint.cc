#include "machine/footprint.h"

#include <algorithm>

namespace sim {

void ByteSet::add(const uint8_t *bytes, uint64_t size) {
  uintptr_t start = reinterpret_cast<uintptr_t>(bytes);
  if (!ranges_.empty() && start >= ranges_.back().start && start <= ranges_.back().end) {
    ranges_.back().end = std::max(ranges_.back().end, start + size);
    return;
  }
  ranges_.push_back({start, start + size});
  if (ranges_.size() > 2 * tidy_size_ + 1024) tidy();
}

void ByteSet::tidy() {
  std::sort(ranges_.begin(), ranges_.end(), [](Range a, Range b) { return a.start < b.start; });
  tidy_size_ = 0;
  for (Range range : ranges_) {
    if (tidy_size_ && range.start <= ranges_[tidy_size_ - 1].end) {
      ranges_[tidy_size_ - 1].end = std::max(ranges_[tidy_size_ - 1].end, range.end);
    } else {
      ranges_[tidy_size_++] = range;
    }
  }
  ranges_.resize(tidy_size_);
}

bool ByteSet::meets(const ByteSet &other) const {
  auto a = ranges_.begin(), b = other.ranges_.begin();
  while (a != ranges_.end() && b != other.ranges_.end()) {
    if (a->start < b->end && b->start < a->end) return true;
    ++(a->end <= b->start ? a : b);
  }
  return false;
}

}  // namespace sim
