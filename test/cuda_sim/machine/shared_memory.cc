#include "machine/shared_memory.h"

#include <algorithm>

#include "common/bits.h"

namespace sim {

SharedMemory::SharedMemory(unsigned size, unsigned cell_bytes)
    : bytes_(size),
      cell_shift_(__builtin_ctz(cell_bytes)),
      writers_(size / cell_bytes),
      readers_(size / cell_bytes) {}

void SharedMemory::begin_block() {
  std::fill(bytes_.begin(), bytes_.end(), kGarbage);
  std::fill(writers_.begin(), writers_.end(), 0);
  pass_block_barrier();
}

void SharedMemory::pass_block_barrier() {
  tick();
  block_barrier_ = clock_;
}

void SharedMemory::pass_warp_barrier(unsigned warp) {
  tick();
  warp_barriers_[warp] = clock_;
}

void SharedMemory::tick() {
  clock_ += kTick;
  if (clock_ < kInFlight - kTick) return;
  // The clock is about to wrap, so forget the past.
  std::replace_if(writers_.begin(), writers_.end(), [](Stamp s) { return s != kInFlight; }, 0);
  std::fill(readers_.begin(), readers_.end(), 0);
  warp_barriers_ = {};
  clock_ = block_barrier_ = kTick;
}

void SharedMemory::check_writer(unsigned cell, unsigned thread, const char *access) const {
  Stamp writer = writers_[cell];
  if (writer == kInFlight) {
    violate(kLaunchFailed, "thread ", thread, " ", access, " shared byte ", cell << cell_shift_,
            " before the wait for the cp.async that fills it");
  }
  if (is_settled(writer, thread / kWarpSize) || thread_of(writer) == thread) return;
  violate(kLaunchFailed, "shared-memory race: thread ", thread, " ", access, " byte ",
          cell << cell_shift_, ", which thread ", thread_of(writer),
          " wrote with no barrier since");
}

void SharedMemory::check_readers(unsigned cell, unsigned thread) const {
  Stamp reader = readers_[cell];
  if (is_settled(reader, thread / kWarpSize)) return;
  if (thread_of(reader) == thread && !(reader & kFlag)) return;
  violate(kLaunchFailed, "shared-memory race: thread ", thread, " writes byte ",
          cell << cell_shift_, ", which another thread read with no barrier since");
}

void SharedMemory::note_reads(unsigned warp, Mask lanes, const uint64_t *addresses, unsigned size) {
  // This is the simulator's hottest loop, and members would be reloaded after each store.
  const unsigned shift = cell_shift_, cells = size >> shift;
  const Stamp barrier = block_barrier_, clock = clock_;
  const Stamp *writers = writers_.data();
  Stamp *readers = readers_.data();
  const bool warp_has_synced = warp_barriers_[warp] > barrier;
  for_each_lane(lanes, [=](unsigned lane) {
    const unsigned thread = warp * kWarpSize + lane;
    const size_t first = addresses[lane] >> shift;
    for (size_t cell = first; cell < first + cells; ++cell) {
      if (writers[cell] >= barrier) check_writer(cell, thread, "reads");
      // Warps take turns, so keeping the first reader keeps any reader from another warp.
      Stamp reader = readers[cell];
      if (reader < barrier || (warp_has_synced && is_settled(reader, warp))) {
        readers[cell] = clock + 2 * thread;
      } else if (!(reader & kFlag) && thread_of(reader) != thread) {
        readers[cell] = reader | kFlag;
      }
    }
  });
}

void SharedMemory::note_atomic(unsigned thread, unsigned address, unsigned size) {
  for (unsigned cell = address >> cell_shift_; cell < (address + size) >> cell_shift_; ++cell) {
    Stamp &writer = writers_[cell];
    bool follows_atomic = writer != kInFlight && (writer & kFlag);
    if (!follows_atomic) check_writer(cell, thread, "updates");
    check_readers(cell, thread);
    writer = stamp(thread) | kFlag;
  }
}

void SharedMemory::write(unsigned thread, unsigned address, const void *value, unsigned size) {
  for (unsigned cell = address >> cell_shift_; cell < (address + size) >> cell_shift_; ++cell) {
    Stamp &writer = writers_[cell];
    if (writer >= block_barrier_) {
      bool harmless = writer != kInFlight && std::memcmp(at(address), value, size) == 0;
      if (!harmless) check_writer(cell, thread, "writes");
    }
    if (readers_[cell] >= block_barrier_) check_readers(cell, thread);
    writer = stamp(thread);
  }
  std::memcpy(at(address), value, size);
}

void SharedMemory::begin_async_write(unsigned thread, unsigned address, unsigned size) {
  for (unsigned cell = address >> cell_shift_; cell < (address + size) >> cell_shift_; ++cell) {
    check_writer(cell, thread, "writes");
    check_readers(cell, thread);
    writers_[cell] = kInFlight;
  }
}

void SharedMemory::finish_async_write(unsigned thread, unsigned address, const void *value,
                                      unsigned size) {
  std::fill_n(&writers_[address >> cell_shift_], size >> cell_shift_, stamp(thread));
  std::memcpy(at(address), value, size);
}

}  // namespace sim
