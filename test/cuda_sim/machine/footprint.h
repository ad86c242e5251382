// The bytes of global memory that one piece of stream work reads and writes.
#pragma once

#include <cstdint>
#include <vector>

namespace sim {

class ByteSet {
 public:
  void add(const uint8_t *bytes, uint64_t size);
  // Sorts and joins the ranges, which `meets` needs.
  void tidy();
  bool meets(const ByteSet &other) const;

 private:
  struct Range {
    uintptr_t start, end;
  };
  std::vector<Range> ranges_;
  size_t tidy_size_ = 0;
};

struct Footprint {
  ByteSet reads, writes;
};

}  // namespace sim
