// Moves between registers, loads, stores and address conversions.
#include "isa/decoder.h"
#include "machine/access.h"

namespace sim {
namespace {

template <class T>
void load(Warp &warp, const Op &op, Mask active) {
  Access access(warp, active, op.space, op.in[0], op.immediate, op.count * sizeof(T));
  access.load();
  for (unsigned element = 0; element < op.count; ++element) {
    Lane<T> *out = warp.lanes<Lane<T>>(op.out[element]);
    for_each_lane(active, [&](unsigned lane) {
      out[lane] = reinterpret_cast<const T *>(access.bytes(lane))[element];
    });
  }
}

template <class T>
void store(Warp &warp, const Op &op, Mask active) {
  T values[kWarpSize * 4];
  for (unsigned element = 0; element < op.count; ++element) {
    const Lane<T> *in = warp.lanes<Lane<T>>(op.in[1 + element]);
    for (unsigned lane = 0; lane < kWarpSize; ++lane) values[lane * op.count + element] = in[lane];
  }
  Access(warp, active, op.space, op.in[0], op.immediate, op.count * sizeof(T))
      .store(reinterpret_cast<uint8_t *>(values), sizeof(T));
}

// One thread runs at a time and nothing is cached, so these change nothing.
void take_memory_hints(Decoder &d) {
  d.take_any({"weak", "volatile", "relaxed", "acquire", "release"});
  d.take_any({"cta", "gpu", "sys"});
  d.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  d.take_any({"L1::evict_normal", "L1::evict_first", "L1::evict_last", "L1::no_allocate"});
  d.take_any({"L2::64B", "L2::128B", "L2::256B"});
  d.take("nc");
}

Op transfer_op(Decoder &d, Handler handler, const Operand &address, Type type) {
  take_memory_hints(d);
  unsigned count = d.take_vector_length();
  if (count * type.bits > 128) d.require_target(100, 88);
  Op op = d.memory_op(handler, address, d.take_space(), count * type.bytes());
  op.count = count;
  return op;
}

Type as_integer(Type type) { return type.is_float() ? Type{Type::kBits, type.bits} : type; }

void decode_ld(Decoder &d) {
  Type type = d.take_type();
  Handler handler = by_integer_or_byte_type(
      as_integer(type), [](auto tag) -> Handler { return load<decltype(tag)>; });
  Op op = transfer_op(d, handler, d.operand(1), type);
  std::vector<Operand> destinations = d.list(d.operand(0), op.count);
  std::array<Register, 4> values = d.emit(op, op.count);
  for (unsigned i = 0; i < op.count; ++i) d.assign(destinations[i], type, values[i]);
}

void decode_st(Decoder &d) {
  Type type = d.take_type();
  Handler handler = by_integer_or_byte_type(
      as_integer(type), [](auto tag) -> Handler { return store<decltype(tag)>; });
  Op op = transfer_op(d, handler, d.operand(0), type);
  std::vector<Operand> values = d.list(d.operand(1), op.count);
  for (unsigned i = 0; i < op.count; ++i) op.in[1 + i] = d.source(values[i], type);
  d.emit(op);
}

template <class T>
T append_piece(T high_pieces, uint32_t piece, uint32_t bits) {
  return T(uint64_t(high_pieces) << bits | (piece & ((1ull << bits) - 1)));
}

template <class T>
uint32_t piece_at(T whole, uint32_t shift) {
  return whole >> shift;
}

Type piece_type(Decoder &d, Type whole, const Operand &pieces) {
  size_t count = pieces.elements.size();
  if (count != 2 && count != 4) d.reject("expected 2 or 4 pieces");
  return {Type::kBits, unsigned(whole.bits / count)};
}

void decode_pack(Decoder &d, Type type, const Operand &pieces) {
  Type piece = piece_type(d, type, pieces);
  Register whole = d.constant(0, type);
  for (auto element = pieces.elements.rbegin(); element != pieces.elements.rend(); ++element) {
    whole = d.compute(SIM_HANDLER(by_width, type, append_piece),
                      {whole, d.source(*element, piece), d.constant(piece.bits)});
  }
  d.assign_result(type, whole);
}

void decode_unpack(Decoder &d, Type type, const Operand &pieces) {
  Type piece = piece_type(d, type, pieces);
  Register whole = d.source(1, type);
  for (size_t index = 0; index < pieces.elements.size(); ++index) {
    Register shift = d.constant(index * piece.bits);
    d.assign(pieces.elements[index], piece,
             d.compute(SIM_HANDLER(by_width, type, piece_at), {whole, shift}));
  }
}

void decode_mov(Decoder &d) {
  Type type = d.take_type();
  if (d.operand(0).kind == Operand::kList) return decode_unpack(d, type, d.operand(0));
  if (d.operand(1).kind == Operand::kList) return decode_pack(d, type, d.operand(1));
  d.assign_result(type, d.source(1, type));
}

uint64_t displace(uint64_t address, uint64_t distance) { return address + distance; }
bool is_in_space(uint64_t address, uint32_t space) {
  return space_of_generic(address) == Space(space);
}

void decode_cvta(Decoder &d) {
  uint64_t base = window_base(d.take_space());
  d.take_one({"u64"});
  Register distance = d.constant(d.take("to") ? -base : base, kB64);
  d.assign_result(kB64, d.compute(lanewise<displace>, {d.source(1, kB64), distance}));
}

void decode_isspacep(Decoder &d) {
  Register space = d.constant(unsigned(d.take_space()));
  d.assign_result(kPred, d.compute(lanewise<is_in_space>, {d.source(1, kB64), space}));
}

void decode_fence(Decoder &d) {
  d.take_any({"sc", "acq_rel"});
  d.take_one({"cta", "gl", "gpu", "sys"});
}

void decode_prefetch(Decoder &d) {
  d.take_space();
  d.take_one({"L1", "L2", "L2::evict_last", "L2::evict_normal"});
}

}  // namespace

Rules move_rules() {
  return {
      {"mov", decode_mov},     {"ld", decode_ld},        {"ldu", decode_ld},
      {"st", decode_st},       {"cvta", decode_cvta},    {"isspacep", decode_isspacep},
      {"fence", decode_fence}, {"membar", decode_fence}, {"prefetch", decode_prefetch},
  };
}

}  // namespace sim
