// mma.sync, ldmatrix and stmatrix. A warp is 8 groups of 4 lanes: a group holds a row of A and C or
// a column of B, and its lanes hold neighbouring elements.
#include "isa/float_steps.h"
#include "isa/half.h"
#include "machine/access.h"

namespace sim {
namespace {

constexpr unsigned kColumns = 8, kMaxDepth = 32;
constexpr unsigned kGroupLanes = 4;
// Where mma's operands start in Op::in.
constexpr unsigned kFirstA = 0, kFirstB = 4, kFirstC = 6;

template <class Format>
struct PackedHalves {
  static constexpr unsigned kPerRegister = 2;
  static float element(uint32_t bits, unsigned index) { return Format::decode(bits >> 16 * index); }
};

struct TensorFloat {
  static constexpr unsigned kPerRegister = 1;
  // The hardware ignores the low 13 bits.
  static float element(uint32_t bits, unsigned) { return bit_cast<float>(bits & 0xffffe000); }
};

template <class T>
struct PackedBytes {
  static constexpr unsigned kPerRegister = 4;
  static int32_t element(uint32_t bits, unsigned index) { return T(bits >> 8 * index); }
};

void require_whole_warp(Mask active) {
  require(active == kAllLanes, kLaunchFailed, "the instruction needs all 32 lanes of the warp");
}

// Calls visit(group, k, value) for the elements of a register that covers the slice-th run of k.
template <class Format, class Visit>
void for_each_element(const uint32_t *lanes, unsigned slice, Visit visit) {
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    for (unsigned index = 0; index < Format::kPerRegister; ++index) {
      unsigned k = (slice * kGroupLanes + lane % kGroupLanes) * Format::kPerRegister + index;
      visit(lane / kGroupLanes, k, Format::element(lanes[lane], index));
    }
  }
}

float accumulate(float sum, double product, bool) { return sum + product; }

int32_t accumulate(int32_t sum, int32_t product, bool saturates) {
  int64_t exact = int64_t(sum) + product;
  return saturates ? std::clamp<int64_t>(exact, INT32_MIN, INT32_MAX) : exact;
}

// op.count is the number of B's registers. For each, A has one for every group of 8 rows.
// op.immediate is whether an integer sum saturates.
template <unsigned kRowGroups, class Sum, class A, class B = A>
void multiply_accumulate(Warp &warp, const Op &op, Mask active) {
  require_whole_warp(active);
  using Exact = std::conditional_t<std::is_integral_v<Sum>, int32_t, double>;
  constexpr unsigned kRows = 8 * kRowGroups;
  Exact a[kRows][kMaxDepth], b[kMaxDepth][kColumns], product[kRows][kColumns] = {};
  for (unsigned slice = 0; slice < op.count; ++slice) {
    for (unsigned lower = 0; lower < kRowGroups; ++lower) {
      for_each_element<A>(
          warp.lanes<uint32_t>(op.in[kFirstA + kRowGroups * slice + lower]), slice,
          [&](unsigned group, unsigned k, Exact value) { a[group + 8 * lower][k] = value; });
    }
    for_each_element<B>(warp.lanes<uint32_t>(op.in[kFirstB + slice]), slice,
                        [&](unsigned group, unsigned k, Exact value) { b[k][group] = value; });
  }
  const unsigned depth = op.count * kGroupLanes * A::kPerRegister;
  for (unsigned k = 0; k < depth; ++k) {
    for (unsigned row = 0; row < kRows; ++row) {
      for (unsigned column = 0; column < kColumns; ++column) {
        product[row][column] += a[row][k] * b[k][column];
      }
    }
  }
  Sum sums[2 * kRowGroups][kWarpSize];
  for (unsigned index = 0; index < 2 * kRowGroups; ++index) {
    const Sum *c = warp.lanes<Sum>(op.in[kFirstC + index]);
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      unsigned row = lane / kGroupLanes + index / 2 * 8,
               column = lane % kGroupLanes * 2 + index % 2;
      sums[index][lane] = accumulate(c[lane], product[row][column], op.immediate);
    }
  }
  for (unsigned index = 0; index < 2 * kRowGroups; ++index)
    write_lanes(warp, op.out[index], sums[index], active);
}

Op whole_warp_op(Decoder &d, Op op) {
  d.take_one({"sync"});
  d.take_one({"aligned"});
  op.flow = Flow::kCollective;
  op.members = d.constant(kAllLanes);
  return op;
}

// An f16 accumulator has its four elements in two registers.
Register accumulator_element(Decoder &d, Type type, unsigned index) {
  if (type == kF32) return d.source(d.list(d.operand(3), 4)[index], kF32);
  Register pair = d.source(d.list(d.operand(3), 2)[index / 2], kB32);
  return d.compute(lanewise<convert<float, double>>, {to_working_type(d, pair, kF16, index % 2)});
}

void assign_accumulator(Decoder &d, Type type, const std::array<Register, 4> &sums) {
  auto as_f16 = [&](Register sum) {
    return from_working_type(d, d.compute(lanewise<convert<double, float>>, {sum}), kF16);
  };
  std::vector<Operand> results = d.list(d.operand(0), type == kF32 ? 4 : 2);
  for (size_t i = 0; i < results.size(); ++i) {
    d.assign(results[i], kB32,
             type == kF32 ? sums[i] : pack_halves(d, as_f16(sums[2 * i]), as_f16(sums[2 * i + 1])));
  }
}

void take_factors(Decoder &d, Op &op, unsigned row_groups) {
  unsigned next = kFirstA;
  for (const Operand &part : d.list(d.operand(1), row_groups * op.count))
    op.in[next++] = d.source(part, kB32);
  next = kFirstB;
  for (const Operand &part : d.list(d.operand(2), op.count)) op.in[next++] = d.source(part, kB32);
}

template <unsigned kRowGroups, class A>
Handler byte_product(bool b_is_signed) {
  return b_is_signed
             ? multiply_accumulate<kRowGroups, int32_t, PackedBytes<A>, PackedBytes<int8_t>>
             : multiply_accumulate<kRowGroups, int32_t, PackedBytes<A>, PackedBytes<uint8_t>>;
}

template <unsigned kRowGroups>
void decode_integer_mma(Decoder &d, unsigned depth) {
  d.require_target(kRowGroups == 2 ? 80 : 75, kRowGroups == 2 ? 70 : 65);
  d.take_one({"s32"});
  Type a = d.take_type(), b = d.take_type();
  if (a.bits != 8 || b.bits != 8) d.reject("only factors of 8 bits are simulated");
  bool a_is_signed = a.kind == Type::kSigned, b_is_signed = b.kind == Type::kSigned;
  d.take_one({"s32"});
  Op op = whole_warp_op(d, {a_is_signed ? byte_product<kRowGroups, int8_t>(b_is_signed)
                                        : byte_product<kRowGroups, uint8_t>(b_is_signed)});
  op.count = depth / 16;
  op.immediate = d.take("satfinite");
  take_factors(d, op, kRowGroups);
  constexpr unsigned kSums = 2 * kRowGroups;
  for (unsigned i = 0; i < kSums; ++i)
    op.in[kFirstC + i] = d.source(d.list(d.operand(3), kSums)[i], kB32);
  std::array<Register, 4> sums = d.emit(op, kSums);
  for (unsigned i = 0; i < kSums; ++i) d.assign(d.list(d.operand(0), kSums)[i], kB32, sums[i]);
}

void decode_mma(Decoder &d) {
  d.take_one({"row"});
  d.take_one({"col"});
  if (!d.has_float_sources()) {
    unsigned shape = d.take_one({"m8n8k16", "m16n8k16", "m16n8k32"});
    return shape ? decode_integer_mma<2>(d, 16 * shape) : decode_integer_mma<1>(d, 16);
  }
  unsigned depth = 4 << d.take_one({"m16n8k4", "m16n8k8", "m16n8k16"});
  Type result = d.take_type(), a = d.take_type(), b = d.take_type(), c = d.take_type();
  d.require_target(depth == 16 ? 80 : 75, 65);

  Op op = whole_warp_op(d, {});
  if (a == kF16) op.run = multiply_accumulate<2, float, PackedHalves<Half>>;
  if (a.kind == Type::kBrainFloat) op.run = multiply_accumulate<2, float, PackedHalves<BrainFloat>>;
  if (a.kind == Type::kTensorFloat) op.run = multiply_accumulate<2, float, TensorFloat>;
  op.count = depth * a.bits / (kGroupLanes * 32);
  bool sums_fit = result == c && (c == kF32 || (c == kF16 && a == kF16));
  if (!op.run || !(a == b) || !sums_fit || op.count < 1 || op.count > 2) {
    d.reject("this shape and these types are not simulated together");
  }
  take_factors(d, op, 2);
  for (unsigned i = 0; i < 4; ++i) op.in[kFirstC + i] = accumulator_element(d, c, i);
  assign_accumulator(d, result, d.emit(op, 4));
}

constexpr unsigned kMatrixRows = 8, kRowBytes = 16;

// Lanes 8i to 8i + 7 give the addresses of the rows of matrix i.
template <bool kTransposed>
void load_matrices(Warp &warp, const Op &op, Mask active) {
  require_whole_warp(active);
  Mask row_lanes = kAllLanes >> (kWarpSize - op.count * kMatrixRows);
  Access rows(warp, row_lanes, op.space, op.in[0], op.immediate, kRowBytes);
  rows.load();
  for (unsigned matrix = 0; matrix < op.count; ++matrix) {
    auto element = [&](unsigned row, unsigned column) -> uint32_t {
      if (kTransposed) std::swap(row, column);
      return reinterpret_cast<const uint16_t *>(rows.bytes(matrix * kMatrixRows + row))[column];
    };
    uint32_t *out = warp.lanes<uint32_t>(op.out[matrix]);
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      unsigned row = lane / kGroupLanes, column = lane % kGroupLanes * 2;
      out[lane] = element(row, column) | element(row, column + 1) << 16;
    }
  }
}

Op matrix_op(Decoder &d, Handler handler, size_t address) {
  d.take_one({"m8n8"});
  d.take_one({"b16"});
  Op op = whole_warp_op(d, d.memory_op(handler, d.operand(address), d.take_space(), kRowBytes));
  op.count = 1 << d.take_one({"x1", "x2", "x4"});
  return op;
}

void decode_ldmatrix(Decoder &d) {
  d.require_target(75, 65);
  Op op = matrix_op(d, d.take("trans") ? load_matrices<true> : load_matrices<false>, 1);
  std::vector<Operand> destinations = d.list(d.operand(0), op.count);
  std::array<Register, 4> fragments = d.emit(op, op.count);
  for (unsigned i = 0; i < op.count; ++i) d.assign(destinations[i], kB32, fragments[i]);
}

template <bool kTransposed>
void store_matrices(Warp &warp, const Op &op, Mask active) {
  require_whole_warp(active);
  uint16_t rows[kWarpSize][kMatrixRows];
  for (unsigned matrix = 0; matrix < op.count; ++matrix) {
    const uint32_t *in = warp.lanes<uint32_t>(op.in[1 + matrix]);
    for (unsigned element = 0; element < 2 * kWarpSize; ++element) {
      unsigned row = element / kMatrixRows, column = element % kMatrixRows;
      if (kTransposed) std::swap(row, column);
      rows[matrix * kMatrixRows + row][column] = in[element / 2] >> element % 2 * 16;
    }
  }
  Mask row_lanes = kAllLanes >> (kWarpSize - op.count * kMatrixRows);
  Access(warp, row_lanes, op.space, op.in[0], op.immediate, kRowBytes)
      .store(reinterpret_cast<uint8_t *>(rows), sizeof(uint16_t));
}

void decode_stmatrix(Decoder &d) {
  d.require_target(90, 78);
  Op op = matrix_op(d, d.take("trans") ? store_matrices<true> : store_matrices<false>, 0);
  std::vector<Operand> fragments = d.list(d.operand(1), op.count);
  for (unsigned i = 0; i < op.count; ++i) op.in[1 + i] = d.source(fragments[i], kB32);
  d.emit(op);
}

}  // namespace

Rules tensor_core_rules() {
  return {{"mma", decode_mma}, {"ldmatrix", decode_ldmatrix}, {"stmatrix", decode_stmatrix}};
}

}  // namespace sim
