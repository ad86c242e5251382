// Copies and fills. Every copy is a rectangle; most have one row.
#include <cstring>

#include "driver/driver.h"
#include "driver/queue.h"

namespace sim {
namespace {

// CUmemorytype
enum MemoryType { kHostMemory = 1, kDeviceMemory, kArrayMemory, kUnifiedMemory };

// One half of a CUDA_MEMCPY2D.
struct Corner {
  size_t x_bytes, y;
  MemoryType type;
  uint64_t host, device;
  Handle array;
  size_t pitch;
};

struct Rectangle {
  Corner from, to;
  size_t row_bytes, rows;
};

// One half of a CUDA_MEMCPY3D.
struct BoxCorner {
  size_t x_bytes, y, z, level;
  MemoryType type;
  uint64_t host, device;
  Handle array;
  void *reserved;
  size_t pitch, height;
};

struct Box {
  BoxCorner from, to;
  size_t row_bytes, rows, depth;
};

struct Endpoint {
  uint64_t address;
  uint64_t pitch;
  int device;
  bool pageable;

  bool is_host() const { return device == Allocation::kHost; }
};

struct Copy {
  Endpoint from, to;
  uint64_t row_bytes, rows;
  std::shared_ptr<std::vector<uint8_t>> staging = {};  // Keeps a staged source alive.
};

uint64_t span(uint64_t pitch, uint64_t row_bytes, uint64_t rows) {
  return pitch * (rows - 1) + row_bytes;
}

uint8_t *checked_bytes(uint64_t address, uint64_t size, Status otherwise) {
  const Allocation *allocation = driver().memory.find(address, size);
  require(allocation, otherwise, size, " bytes at ", reinterpret_cast<void *>(address),
          " do not lie within one live allocation");
  return allocation->at(address);
}

Endpoint endpoint(MemoryType type, uint64_t address, uint64_t pitch, uint64_t size) {
  const AddressSpace &memory = driver().memory;
  bool on_device = memory.is_device_address(address);
  require(address && !(type == kHostMemory && on_device), kInvalidValue, "bad host pointer");
  if (type != kDeviceMemory && !on_device && !memory.find(address, 1)) {
    return {address, pitch, Allocation::kHost, true};
  }
  checked_bytes(address, size, kInvalidValue);
  return {address, pitch, memory.find(address, size)->device, false};
}

Endpoint endpoint(const Corner &corner, uint64_t row_bytes, uint64_t rows) {
  uint64_t start = corner.type == kHostMemory ? corner.host : corner.device;
  uint64_t pitch = corner.pitch;
  if (corner.type == kArrayMemory) {
    const Image &image = driver().arrays[corner.array]->image;
    start = image.address;
    pitch = image.pitch;
  }
  require(corner.type >= kHostMemory && corner.type <= kUnifiedMemory, kInvalidValue,
          "unknown memory type");
  bool pitch_matters = rows > 1 || corner.type == kArrayMemory;
  require(!pitch_matters || corner.x_bytes + row_bytes <= pitch, kInvalidValue,
          "a row is longer than its pitch");
  return endpoint(corner.type, start + corner.y * pitch + corner.x_bytes, pitch,
                  span(pitch, row_bytes, rows));
}

// Looked up when the copy runs, since a graph can outlive the memory that it names.
uint8_t *bytes_of(const Endpoint &end, const Copy &copy) {
  if (end.pageable) return reinterpret_cast<uint8_t *>(end.address);
  return checked_bytes(end.address, span(end.pitch, copy.row_bytes, copy.rows), kIllegalAddress);
}

void move_rows(const Copy &copy) {
  const uint8_t *from = bytes_of(copy.from, copy);
  uint8_t *to = bytes_of(copy.to, copy);
  for (uint64_t row = 0; row < copy.rows; ++row) {
    std::memmove(to + row * copy.to.pitch, from + row * copy.from.pitch, copy.row_bytes);
  }
}

// Pageable memory is left out, since a staged copy's address may be used again.
void note_footprint(const Copy &copy, Footprint &footprint) {
  for (auto [end, set] : {std::pair{copy.from, &footprint.reads}, {copy.to, &footprint.writes}}) {
    for (uint64_t row = 0; !end.pageable && row < copy.rows; ++row)
      set->add(bytes_of(end, copy) + row * end.pitch, copy.row_bytes);
  }
}

void count(const Copy &copy) {
  if (copy.from.is_host() && copy.to.is_host()) return;
  Counters &all = driver().counters;
  CopyCounters &direction = copy.from.is_host()                  ? all.htod
                            : copy.to.is_host()                  ? all.dtoh
                            : copy.from.device == copy.to.device ? all.dtod
                                                                 : all.peer;
  if (copy.from.is_host()) all.last_upload_source = copy.from.address;
  ++direction.copies;
  direction.bytes += copy.row_bytes * copy.rows;
}

Copy staged(Copy copy) {
  copy.staging = std::make_shared<std::vector<uint8_t>>(copy.row_bytes * copy.rows);
  Endpoint buffer{reinterpret_cast<uint64_t>(copy.staging->data()), copy.row_bytes,
                  Allocation::kHost, true};
  move_rows({copy.from, buffer, copy.row_bytes, copy.rows});
  copy.from = buffer;
  return copy;
}

// With no stream the call is "synchronous", which promises only that the host's memory is free
// for reuse on return.
void submit_copy(Copy copy, std::optional<Handle> stream_handle) {
  std::shared_ptr<Stream> stream = stream_for(stream_handle.value_or(kLegacyStream));
  bool stages = copy.from.pageable && !copy.to.is_host();
  bool waits = !stream_handle && (copy.from.is_host() || copy.to.is_host());
  if (waits && stages) {
    submit(stream, {});
    wait_for(end_of(stream));
  }
  if (stages) copy = staged(copy);
  Action action = [copy] {
    move_rows(copy);
    count(copy);
    if (Footprint *footprint = driver().races.footprint()) note_footprint(copy, *footprint);
  };
  submit(stream, action, "a copy");
  if (waits && !stages) wait_for(end_of(stream));
}

Status copy_linear(const char *function, MemoryType to_type, uint64_t to, MemoryType from_type,
                   uint64_t from, size_t size, std::optional<Handle> stream = {}) {
  return api_call(function, [&] {
    current_device();
    if (size == 0) return;
    submit_copy({endpoint(from_type, from, size, size), endpoint(to_type, to, size, size), size, 1},
                stream);
  });
}

void copy_rectangle(const Rectangle &rectangle, std::optional<Handle> stream = {}) {
  current_device();
  auto [from, to, row_bytes, rows] = rectangle;
  if (row_bytes == 0 || rows == 0) return;
  submit_copy({endpoint(from, row_bytes, rows), endpoint(to, row_bytes, rows), row_bytes, rows},
              stream);
}

const Rectangle &well_pitched(const Rectangle *rectangle) {
  const auto &[from, to, row_bytes, rows] = pointee(rectangle);
  bool is_within_device = from.type != kHostMemory && to.type != kHostMemory;
  for (const Corner &end : {from, to}) {
    require(!is_within_device || end.type == kArrayMemory || end.pitch % kTextureAlignment == 0,
            kInvalidValue, "a copy within the device needs a pitch from cuMemAllocPitch");
  }
  return *rectangle;
}

Corner flattened(const BoxCorner &corner) {
  require(corner.z == 0 && corner.level == 0 && !corner.reserved, kInvalidValue,
          "z, the level and the reserved field must be 0");
  return {corner.x_bytes, corner.y,     corner.type, corner.host,
          corner.device,  corner.array, corner.pitch};
}

template <class T>
Status fill(const char *function, uint64_t address, T value, size_t count,
            Handle stream = kLegacyStream) {
  return api_call(function, [&] {
    current_device();
    if (count == 0) return;
    require(address % sizeof(T) == 0, kInvalidValue, "the address is misaligned");
    checked_bytes(address, count * sizeof(T), kInvalidValue);
    Action action = [=] {
      uint8_t *bytes = checked_bytes(address, count * sizeof(T), kIllegalAddress);
      std::fill_n(reinterpret_cast<T *>(bytes), count, value);
      ++driver().counters.memsets;
      if (Footprint *footprint = driver().races.footprint())
        footprint->writes.add(bytes, count * sizeof(T));
    };
    submit(stream_for(stream), action, "a fill");
  });
}

}  // namespace

#define SIM_COPY(name, async_name, to_type, from_type)                                   \
  SIM_EXPORT Status name(uint64_t to, uint64_t from, size_t size) {                      \
    return copy_linear(__func__, to_type, to, from_type, from, size);                    \
  }                                                                                      \
  SIM_EXPORT Status async_name(uint64_t to, uint64_t from, size_t size, Handle stream) { \
    return copy_linear(__func__, to_type, to, from_type, from, size, stream);            \
  }

SIM_COPY(cuMemcpy, cuMemcpyAsync, kUnifiedMemory, kUnifiedMemory)
SIM_COPY(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, kDeviceMemory, kHostMemory)
SIM_COPY(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, kHostMemory, kDeviceMemory)
SIM_COPY(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, kDeviceMemory, kDeviceMemory)

#define SIM_FILL(name, async_name, T)                                                    \
  SIM_EXPORT Status name(uint64_t address, T value, size_t count) {                      \
    return fill(__func__, address, value, count);                                        \
  }                                                                                      \
  SIM_EXPORT Status async_name(uint64_t address, T value, size_t count, Handle stream) { \
    return fill(__func__, address, value, count, stream);                                \
  }

SIM_FILL(cuMemsetD8_v2, cuMemsetD8Async, uint8_t)
SIM_FILL(cuMemsetD16_v2, cuMemsetD16Async, uint16_t)
SIM_FILL(cuMemsetD32_v2, cuMemsetD32Async, uint32_t)

SIM_EXPORT Status cuMemcpyPeer(uint64_t to, Device *, uint64_t from, Device *, size_t size) {
  return copy_linear(__func__, kDeviceMemory, to, kDeviceMemory, from, size);
}

SIM_EXPORT Status cuMemcpyPeerAsync(uint64_t to, Device *, uint64_t from, Device *, size_t size,
                                    Handle stream) {
  return copy_linear(__func__, kDeviceMemory, to, kDeviceMemory, from, size, stream);
}

SIM_EXPORT Status cuMemcpy2D_v2(const Rectangle *rectangle) {
  return api_call(__func__, [&] { copy_rectangle(well_pitched(rectangle)); });
}

SIM_EXPORT Status cuMemcpy2DUnaligned_v2(const Rectangle *rectangle) {
  return api_call(__func__, [&] { copy_rectangle(pointee(rectangle)); });
}

SIM_EXPORT Status cuMemcpy2DAsync_v2(const Rectangle *rectangle, Handle stream) {
  return api_call(__func__, [&] { copy_rectangle(well_pitched(rectangle), stream); });
}

SIM_EXPORT Status cuMemcpy3DAsync_v2(const Box *box, Handle stream) {
  return api_call(__func__, [&] {
    require(pointee(box).depth == 1, kNotSupported, "only a depth of 1 is simulated");
    copy_rectangle({flattened(box->from), flattened(box->to), box->row_bytes, box->rows}, stream);
  });
}

}  // namespace sim
