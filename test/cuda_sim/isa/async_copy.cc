// cp.async. The bytes reach shared memory only when their thread waits for their group.
#include <algorithm>

#include "isa/decoder.h"
#include "machine/access.h"

namespace sim {
namespace {

// Records the copies with all their bytes zero.
void begin_copies(Warp &warp, const Op &op, Mask active) {
  Access target(warp, active, op.space, op.in[0], op.immediate, op.count);
  target.count_shared_cycles();
  for_each_lane(active, [&](unsigned lane) {
    unsigned address = target.address(lane);
    warp.block.shared.begin_async_write(warp.thread(lane), address, op.count);
    warp.async_copies.push_back({lane, warp.committed_groups[lane], address, op.count, {}});
  });
}

// Fills in the copies just begun. Bytes past a lane's source size are not read.
void fetch_sources(Warp &warp, const Op &op, Mask active) {
  const uint32_t *sizes = warp.lanes<uint32_t>(op.in[1]);
  Mask whole = 0;
  for_each_lane(active, [&](unsigned lane) {
    require(sizes[lane] <= op.count, kLaunchFailed, "the source size exceeds the copy's size");
    if (sizes[lane] == op.count) whole |= 1u << lane;
  });
  Access source(warp, whole, op.space, op.in[0], op.immediate, op.count);
  source.load();
  auto copy = warp.async_copies.end() - __builtin_popcount(active);
  for (; copy != warp.async_copies.end(); ++copy) {
    unsigned lane = copy->lane;
    if (whole >> lane & 1) {
      std::memcpy(copy->bytes.data(), source.bytes(lane), op.count);
      continue;
    }
    for (unsigned index = 0; index < sizes[lane]; ++index) {
      Access byte(warp, 1u << lane, op.space, op.in[0], op.immediate + index, 1);
      require(byte.address(lane) % op.count == index, kMisalignedAddress, "misaligned source");
      copy->bytes[index] = *byte.bytes(lane);
    }
  }
}

void commit_group(Warp &warp, const Op &, Mask active) {
  for_each_lane(active, [&](unsigned lane) { ++warp.committed_groups[lane]; });
}

// The immediate is the number of recent groups that may stay in flight.
void wait_for_groups(Warp &warp, const Op &op, Mask active) {
  auto finish_if_due = [&](const AsyncCopy &copy) {
    bool due =
        active >> copy.lane & 1 && copy.group + op.immediate < warp.committed_groups[copy.lane];
    if (due) {
      warp.block.shared.finish_async_write(warp.thread(copy.lane), copy.address, copy.bytes.data(),
                                           copy.size);
    }
    return due;
  };
  std::vector<AsyncCopy> &copies = warp.async_copies;
  copies.erase(std::remove_if(copies.begin(), copies.end(), finish_if_due), copies.end());
}

uint32_t size_unless(bool ignored, uint32_t size) { return ignored ? 0 : size; }

// The fourth operand is a size, or a predicate that says to ignore the source.
Register source_size(Decoder &d, unsigned copy_size) {
  if (d.operand_count() < 4) return d.constant(copy_size);
  const Operand &operand = d.operand(3);
  if (operand.kind == Operand::kName && d.symbol(operand).type == kPred) {
    return d.compute(lanewise<size_unless>, {d.source(operand, kPred), d.constant(copy_size)});
  }
  return d.source(operand, kB32);
}

void decode_copy(Decoder &d) {
  bool bypasses_l1 = d.take_one({"ca", "cg"});
  d.take_one({"shared", "shared::cta"});
  d.take_one({"global"});
  d.take_any({"L2::64B", "L2::128B", "L2::256B"});
  uint64_t size = d.integer(2);
  if (size != 16 && (bypasses_l1 || (size != 4 && size != 8)))
    d.reject("cannot copy ", size, " bytes");
  Op begin = d.memory_op(begin_copies, d.operand(0), Space::kShared, size);
  Op fetch = d.memory_op(fetch_sources, d.operand(1), Space::kGlobal, size);
  begin.count = fetch.count = size;
  fetch.in[1] = source_size(d, size);
  d.emit(begin);
  d.emit(fetch);
}

void decode_cp(Decoder &d) {
  d.require_target(80);
  d.take_one({"async"});
  Op wait{wait_for_groups};
  if (d.take("commit_group")) {
    d.emit({commit_group});
  } else if (d.take("wait_group")) {
    wait.immediate = d.integer(0);
    d.emit(wait);
  } else if (d.take("wait_all")) {
    d.emit({commit_group});
    d.emit(wait);
  } else {
    decode_copy(d);
  }
}

}  // namespace

Rules async_copy_rules() { return {{"cp", decode_cp}}; }

}  // namespace sim
