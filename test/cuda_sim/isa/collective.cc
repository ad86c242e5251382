// Barriers, and the operations in which a warp's lanes exchange values.
#include <algorithm>

#include "isa/decoder.h"

namespace sim {
namespace {

Mask members_of(Warp &warp, const Op &op, unsigned lane) {
  return warp.lanes<uint32_t>(op.members)[lane] & warp.live;
}

// Emits an operation whose last operand is its member mask.
std::array<Register, 4> emit_collective(Decoder &d, Op op, size_t result_count) {
  d.take_one({"sync"});
  op.flow = Flow::kCollective;
  op.members = d.source(d.operand_count() - 1, kB32);
  return d.emit(op, result_count);
}

enum ShuffleMode { kUp, kDown, kButterfly, kIndex };

void shuffle(Warp &warp, const Op &op, Mask active) {
  uint32_t values[kWarpSize] = {}, in_range[kWarpSize] = {};
  for_each_lane(active, [&](int lane) {
    int offset = warp.lanes<uint32_t>(op.in[1])[lane] & 31;
    uint32_t control = warp.lanes<uint32_t>(op.in[2])[lane];
    int segment_mask = control >> 8 & 31;
    int first = lane & segment_mask;
    int limit = first | (control & 31 & ~segment_mask);
    const int sources[] = {lane - offset, lane + offset, lane ^ offset,
                           first | (offset & ~segment_mask)};
    int source = sources[op.immediate];
    in_range[lane] = op.immediate == kUp ? source >= limit : source <= limit;
    if (!in_range[lane]) source = lane;
    // Reading a lane that takes no part is allowed, but gives an undefined value.
    bool takes_part = members_of(warp, op, lane) >> source & 1;
    values[lane] = takes_part ? warp.lanes<uint32_t>(op.in[0])[source] : ~0u;
  });
  write_lanes(warp, op.out[0], values, active);
  write_lanes(warp, op.out[1], in_range, active);
}

void decode_shfl(Decoder &d) {
  Op op{shuffle};
  op.immediate = d.take_one({"up", "down", "bfly", "idx"});
  d.take_one({"b32"});
  op.in = {d.source(1, kB32), d.source(2, kB32), d.source(3, kB32)};
  std::array<Register, 4> results = emit_collective(d, op, 2);
  if (d.operand(0).kind != Operand::kPair) return d.assign_result(kB32, results[0]);
  d.assign(d.operand(0).elements[0], kB32, results[0]);
  d.assign(d.operand(0).elements[1], kPred, results[1]);
}

enum VoteMode { kAll, kAny, kUniform, kBallot };

void vote(Warp &warp, const Op &op, Mask active) {
  Mask in_favour = warp.lanes_where(op.in[0]);
  for_each_lane(active, [&](unsigned lane) {
    Mask voters = members_of(warp, op, lane), ballot = in_favour & voters;
    const uint32_t results[] = {ballot == voters, ballot != 0, ballot == voters || !ballot, ballot};
    warp.lanes<uint32_t>(op.out[0])[lane] = results[op.immediate];
  });
}

void decode_vote(Decoder &d) {
  Op op{vote};
  op.immediate = d.take_one({"all", "any", "uni", "ballot"});
  op.in = {d.source(1, kPred)};
  d.assign_result(d.take_type(), emit_collective(d, op, 1)[0]);
}

template <class T>
void reduce(Warp &warp, const Op &op, Mask active) {
  const Lane<T> *values = warp.lanes<Lane<T>>(op.in[0]);
  Lane<T> totals[kWarpSize] = {};
  for_each_lane(active, [&](unsigned lane) {
    T total = values[lane];
    for_each_lane(members_of(warp, op, lane) & ~(1u << lane), [&](unsigned other) {
      T value = values[other];
      const T results[] = {T(total + value), std::min(total, value), std::max(total, value),
                           T(total & value), T(total | value),       T(total ^ value)};
      total = results[op.immediate];
    });
    totals[lane] = total;
  });
  write_lanes(warp, op.out[0], totals, active);
}

void decode_redux(Decoder &d) {
  d.require_target(80);
  Type type = d.take_type();
  Op op{by_integer_type(type, [](auto tag) -> Handler { return reduce<decltype(tag)>; })};
  op.immediate = d.take_one({"add", "min", "max", "and", "or", "xor"});
  op.in = {d.source(1, type)};
  d.assign_result(type, emit_collective(d, op, 1)[0]);
}

void active_mask(Warp &warp, const Op &op, Mask active) {
  for_each_lane(active, [&](unsigned lane) { warp.lanes<uint32_t>(op.out[0])[lane] = active; });
}

void decode_activemask(Decoder &d) { d.assign_result(d.take_type(), d.compute(active_mask, {})); }

void add_to_tally(Warp &warp, const Op &op, Mask active) {
  warp.block.open_tally.threads += __builtin_popcount(active);
  warp.block.open_tally.in_favour += __builtin_popcount(warp.lanes_where(op.in[0]) & active);
}

void read_tally(Warp &warp, const Op &op, Mask active) {
  auto [threads, in_favour] = warp.block.closed_tally;
  const uint32_t results[] = {in_favour, in_favour == threads, in_favour != 0};
  for_each_lane(active, [&](unsigned lane) {
    warp.lanes<uint32_t>(op.out[0])[lane] = results[op.immediate];
  });
}

// `bar` is always .aligned: a warp's lanes must all be at the same one.
template <bool kAligned>
void decode_barrier(Decoder &d) {
  if (d.take("warp")) {
    d.take_one({"sync"});
    Op op{nullptr, Flow::kWarpBarrier};
    op.members = d.source(0, kB32);
    d.emit(op);
    return;
  }
  d.take("cta");
  bool reduces = d.take_one({"sync", "red"});
  if (d.operand_count() != (reduces ? 3 : 1)) d.reject("only whole blocks can meet at a barrier");
  Op barrier{nullptr, Flow::kBlockBarrier};
  barrier.immediate = d.take("aligned") || kAligned;
  if (reduces) d.compute(add_to_tally, {d.source(2, kPred)});
  d.emit(barrier);
  if (!reduces) return;
  Op read{read_tally};
  read.immediate = d.take_one({"popc", "and", "or"});
  d.assign_result(d.take_type(), d.emit(read, 1)[0]);
}

}  // namespace

Rules collective_rules() {
  return {
      {"shfl", decode_shfl},         {"vote", decode_vote},
      {"redux", decode_redux},       {"activemask", decode_activemask},
      {"bar", decode_barrier<true>}, {"barrier", decode_barrier<false>},
  };
}

}  // namespace sim
