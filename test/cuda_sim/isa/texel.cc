// Unfiltered reads of 2D textures, and reads and writes of 2D surfaces.
#include <algorithm>
#include <cmath>

#include "isa/decoder.h"
#include "isa/half.h"
#include "machine/access.h"

namespace sim {
namespace {

// Where the operands are in Op::in.
constexpr unsigned kHandle = 0, kX = 1, kY = 2, kFirstValue = 3;

struct BoundImage : ImageView {
  uint8_t *bytes;
};

// Calls visit(lane, image). Lanes may name different objects, though they rarely do.
template <class Visit>
void for_each_image(Warp &warp, const Op &op, Mask active, bool is_surface, Visit visit) {
  const Launch &launch = warp.block.launch;
  std::optional<uint64_t> bound_handle;
  BoundImage bound{};
  for_each_lane(active, [&](unsigned lane) {
    uint64_t handle = warp.lanes<uint64_t>(op.in[kHandle])[lane];
    if (handle != bound_handle) {
      auto found = launch.views.find(handle);
      require(found != launch.views.end() && found->second.is_surface == is_surface &&
                  found->second.device == launch.device,
              kIllegalAddress, "the handle is no ", is_surface ? "surface" : "texture", " object");
      uint64_t address = found->second.image.address;
      const Allocation *storage = launch.memory.find(address, 1);
      require(storage, kIllegalAddress, "the object's memory has been freed");
      bound = {found->second, storage->at(address)};
      bound_handle = handle;
    }
    visit(lane, bound);
  });
}

void note_texel(Warp &warp, ByteSet Footprint::*set, const void *texel, const Image &image) {
  Footprint *footprint = warp.block.launch.footprint;
  if (footprint && texel)
    (footprint->*set).add(static_cast<const uint8_t *>(texel), image.format.bytes());
}

uint32_t read_channel(const uint8_t *texel, TexelFormat format, unsigned channel) {
  if (!texel || channel >= format.channels) return 0;
  uint32_t bits = 0;
  std::memcpy(&bits, texel + channel * format.channel_bytes, format.channel_bytes);
  unsigned unused_bits = 32 - 8 * format.channel_bytes;
  if (format.kind == TexelFormat::kSigned) return int32_t(bits << unused_bits) >> unused_bits;
  bool is_half = format.kind == TexelFormat::kFloat && format.channel_bytes == 2;
  return is_half ? bit_cast<uint32_t>(Half::decode(bits)) : bits;
}

// op.immediate says whether the kernel asked for floats.
void fetch_texels(Warp &warp, const Op &op, Mask active) {
  for_each_image(warp, op, active, false, [&](unsigned lane, const BoundImage &view) {
    const Image &image = view.image;
    require((image.format.kind == TexelFormat::kFloat) == bool(op.immediate), kLaunchFailed,
            "the instruction's type does not suit the texture's format");
    int64_t x = warp.lanes<int32_t>(op.in[kX])[lane], y = warp.lanes<int32_t>(op.in[kY])[lane];
    int64_t column = std::clamp<int64_t>(x, 0, image.width - 1);
    int64_t row = std::clamp<int64_t>(y, 0, image.height - 1);
    bool on_border = (column != x && view.zero_outside[0]) || (row != y && view.zero_outside[1]);
    const uint8_t *texel =
        on_border ? nullptr : view.bytes + row * image.pitch + column * image.format.bytes();
    note_texel(warp, &Footprint::reads, texel, image);
    for (unsigned channel = 0; channel < 4; ++channel) {
      warp.lanes<uint32_t>(op.out[channel])[lane] = read_channel(texel, image.format, channel);
    }
  });
  warp.block.launch.counters.texture_reads += __builtin_popcount(active);
}

enum OutOfBounds { kTrap, kClamp, kZero };

// x counts bytes. Gives null where the access is to be skipped.
uint8_t *surface_bytes(Warp &warp, const Op &op, unsigned lane, const BoundImage &view, int size) {
  const Image &image = view.image;
  int64_t x = warp.lanes<int32_t>(op.in[kX])[lane], y = warp.lanes<int32_t>(op.in[kY])[lane];
  require(x % size == 0, kMisalignedAddress, "x is ", x, ", which is no multiple of ", size);
  require(unsigned(size) == image.format.bytes(), kLaunchFailed, "the access has ", size,
          " bytes, but the surface's texels have ", image.format.bytes());
  int64_t column = std::clamp<int64_t>(x, 0, (image.width - 1) * size);
  int64_t row = std::clamp<int64_t>(y, 0, image.height - 1);
  if (column != x || row != y) {
    require(op.immediate != kTrap, kIllegalAddress, "(", x, ", ", y, ") is outside the surface");
    if (op.immediate == kZero) return nullptr;
  }
  return view.bytes + row * image.pitch + column;
}

template <class T>
void load_surface(Warp &warp, const Op &op, Mask active) {
  for_each_image(warp, op, active, true, [&](unsigned lane, const BoundImage &view) {
    auto *texel = reinterpret_cast<T *>(surface_bytes(warp, op, lane, view, op.count * sizeof(T)));
    note_texel(warp, &Footprint::reads, texel, view.image);
    for (unsigned i = 0; i < op.count; ++i)
      warp.lanes<Lane<T>>(op.out[i])[lane] = texel ? texel[i] : 0;
  });
  warp.block.launch.counters.texture_reads += __builtin_popcount(active);
}

template <class T>
void store_surface(Warp &warp, const Op &op, Mask active) {
  Launch &launch = warp.block.launch;
  for_each_image(warp, op, active, true, [&](unsigned lane, const BoundImage &view) {
    auto *texel = reinterpret_cast<T *>(surface_bytes(warp, op, lane, view, op.count * sizeof(T)));
    note_texel(warp, &Footprint::writes, texel, view.image);
    for (unsigned i = 0; texel && i < op.count; ++i) {
      texel[i] = warp.lanes<Lane<T>>(op.in[kFirstValue + i])[lane];
      if (launch.corrupt_stores) corrupt(reinterpret_cast<uint8_t *>(&texel[i]), sizeof(T));
    }
  });
  launch.counters.surface_writes += __builtin_popcount(active);
}

int32_t texel_containing(float coordinate) {
  return std::isnan(coordinate) ? 0 : int32_t(std::floor(std::clamp(coordinate, -1e9f, 1e9f)));
}

// Decodes [handle, {x, y}].
Op image_op(Decoder &d, Handler handler, const Operand &address, Type coordinate_type) {
  d.take_one({"2d"});
  if (address.kind != Operand::kAddress || address.elements.size() != 2) {
    d.reject("expected [handle, {x, y}]");
  }
  Op op{handler};
  op.in[kHandle] = d.source(address.elements[0], kB64);
  unsigned next = kX;
  for (const Operand &coordinate : d.list(address.elements[1], 2)) {
    Register value = d.source(coordinate, coordinate_type);
    op.in[next++] =
        coordinate_type == kF32 ? d.compute(lanewise<texel_containing>, {value}) : value;
  }
  return op;
}

void emit_read(Decoder &d, const Op &op, Type type) {
  std::vector<Operand> destinations = d.list(d.operand(0), op.count);
  std::array<Register, 4> values = d.emit(op, op.count);
  for (unsigned i = 0; i < op.count; ++i) d.assign(destinations[i], type, values[i]);
}

void decode_tex(Decoder &d) {
  d.take_one({"v4"});
  Type type = d.take_type();
  if (type.bits != 32 || type.packed || d.operand_count() != 2)
    d.reject("this form is not simulated");
  Op op = image_op(d, fetch_texels, d.operand(1), d.take_type());
  op.count = 4;
  op.immediate = type.is_float();
  emit_read(d, op, type);
}

Op surface_op(Decoder &d, Handler handler, const Operand &address) {
  d.take_one({"b"});
  d.take_any({"ca", "cg", "cs", "cv", "wb", "wt"});
  Op op = image_op(d, handler, address, kB32);
  op.count = d.take_vector_length();
  op.immediate = d.take_one({"trap", "clamp", "zero"});
  return op;
}

void decode_suld(Decoder &d) {
  Type type = d.take_type();
  Handler handler = by_integer_or_byte_type(
      type, [](auto tag) -> Handler { return load_surface<decltype(tag)>; });
  emit_read(d, surface_op(d, handler, d.operand(1)), type);
}

void decode_sust(Decoder &d) {
  Type type = d.take_type();
  Handler handler = by_integer_or_byte_type(
      type, [](auto tag) -> Handler { return store_surface<decltype(tag)>; });
  Op op = surface_op(d, handler, d.operand(0));
  unsigned next = kFirstValue;
  for (const Operand &value : d.list(d.operand(1), op.count)) op.in[next++] = d.source(value, type);
  d.emit(op);
}

}  // namespace

Rules texture_rules() {
  return {{"tex", decode_tex}, {"suld", decode_suld}, {"sust", decode_sust}};
}

}  // namespace sim
