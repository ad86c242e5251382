// 2D arrays, and texture and surface objects.
#include "driver/driver.h"
#include "driver/queue.h"

namespace sim {
namespace {

// The layouts of CUDA_ARRAY_DESCRIPTOR, CUDA_ARRAY3D_DESCRIPTOR, CUDA_RESOURCE_DESC and
// CUDA_TEXTURE_DESC, as far as they are read.
struct ArrayDescriptor {
  size_t width, height;
  unsigned format, channels;
};

struct Array3dDescriptor {
  size_t width, height, depth;
  unsigned format, channels, flags;
};

struct ResourceDescriptor {
  enum { kArray = 0, kPitched = 3 } type;
  uint64_t array_or_address;
  unsigned format, channels;
  size_t width, height, pitch;
};

struct SamplerDescriptor {
  unsigned address_modes[3];
  unsigned filter;
  unsigned flags;
};

TexelFormat texel_format(unsigned code, unsigned channels) {
  static const std::map<unsigned, std::pair<TexelFormat::Kind, unsigned>> kFormats = {
      {0x01, {TexelFormat::kUnsigned, 1}}, {0x02, {TexelFormat::kUnsigned, 2}},
      {0x03, {TexelFormat::kUnsigned, 4}}, {0x08, {TexelFormat::kSigned, 1}},
      {0x09, {TexelFormat::kSigned, 2}},   {0x0a, {TexelFormat::kSigned, 4}},
      {0x10, {TexelFormat::kFloat, 2}},    {0x20, {TexelFormat::kFloat, 4}},
  };
  require(kFormats.count(code), kInvalidValue, "unknown texel format ", code);
  require(channels == 1 || channels == 2 || channels == 4, kInvalidValue,
          "texels have 1, 2 or 4 channels");
  return {kFormats.at(code).first, kFormats.at(code).second, channels};
}

void check_extent(size_t width, size_t height, size_t max_height) {
  require(width && height && width <= kMaxTextureWidth && height <= max_height, kInvalidValue,
          width, " by ", height, " texels is empty or too large");
}

void create_array(Handle *handle, const Array3dDescriptor &array) {
  constexpr unsigned kSurfaceLoadStore = 2;
  Handle &result = pointee(handle);
  Device &device = current_device();
  require(array.depth == 0 && !(array.flags & ~kSurfaceLoadStore), kNotSupported,
          "only plain 2D arrays are simulated");
  check_extent(array.width, array.height, kMaxTextureHeight);
  TexelFormat format = texel_format(array.format, array.channels);
  uint64_t pitch = array.width * format.bytes();
  uint64_t address = allocate_on(device, pitch * array.height, MemoryUse::kInternal);
  ++driver().counters.allocations;
  result = driver().arrays.add(
      {device.ordinal, {address, array.width, array.height, pitch, format}, array.flags != 0});
}

Image pitched_image(const ResourceDescriptor &resource) {
  Image image{resource.array_or_address, resource.width, resource.height, resource.pitch,
              texel_format(resource.format, resource.channels)};
  check_extent(image.width, image.height, kMaxPitchedTextureHeight);
  uint64_t row_bytes = image.width * image.format.bytes();
  require(image.address % kTextureAlignment == 0, kInvalidValue, "the address is misaligned");
  require(image.pitch % kTexturePitchAlignment == 0 && image.pitch >= row_bytes &&
              image.pitch <= kMaxTexturePitch,
          kInvalidValue, "the pitch is misaligned, too short or too long");
  require(driver().memory.find(image.address, image.pitch * (image.height - 1) + row_bytes),
          kInvalidValue, "the texels do not lie within one live allocation");
  return image;
}

Image image_of(const ResourceDescriptor &resource) {
  if (resource.type == ResourceDescriptor::kPitched) return pitched_image(resource);
  require(resource.type == ResourceDescriptor::kArray, kNotSupported, "only 2D is simulated");
  return driver().arrays[resource.array_or_address]->image;
}

uint64_t &unreleased_views(bool is_surface) {
  return driver().counters.unreleased[is_surface ? "surface" : "texture"];
}

void add_view(Handle *handle, const ImageView &view) {
  driver().views[pointee(handle) = new_handle()] = view;
  ++unreleased_views(view.is_surface);
}

// This does not wait, so work that is still queued finds the object gone.
void remove_view(Handle handle, bool is_surface) {
  ImageViews &views = driver().views;
  require(views.count(handle) && views.at(handle).is_surface == is_surface, kInvalidValue,
          "the handle is no live object of this kind");
  views.erase(handle);
  --unreleased_views(is_surface);
}

}  // namespace

SIM_EXPORT Status cuArrayCreate_v2(Handle *array, const ArrayDescriptor *descriptor) {
  return api_call(__func__, [&] {
    auto [width, height, format, channels] = pointee(descriptor);
    create_array(array, {width, height, 0, format, channels, 0});
  });
}

SIM_EXPORT Status cuArray3DCreate_v2(Handle *array, const Array3dDescriptor *descriptor) {
  return api_call(__func__, [&] { create_array(array, pointee(descriptor)); });
}

SIM_EXPORT Status cuArrayDestroy(Handle handle) {
  return api_call(__func__, CallKind::kRelease, [&] {
    std::shared_ptr<Array> array = driver().arrays.remove(handle);
    finish_all_work(device_at(array->device));
    release_allocation(device_at(array->device), array->image.address);
  });
}

SIM_EXPORT Status cuTexObjectCreate(Handle *texture, const ResourceDescriptor *resource,
                                    const SamplerDescriptor *sampler,
                                    const void *reinterpretation) {
  return api_call(__func__, [&] {
    constexpr unsigned kBorder = 3;
    constexpr unsigned kReadAsInteger = 1, kNormalizedCoordinates = 2;
    Image image = image_of(pointee(resource));
    auto [modes, filter, flags] = pointee(sampler);
    bool scales_integers = image.format.kind != TexelFormat::kFloat &&
                           image.format.channel_bytes < 4 && !(flags & kReadAsInteger);
    require(!filter && !(flags & kNormalizedCoordinates) && !scales_integers && !reinterpretation,
            kNotSupported, "filtering, normalising and resource views are not simulated");
    add_view(texture,
             {image, current_device().ordinal, false, {modes[0] == kBorder, modes[1] == kBorder}});
  });
}

SIM_EXPORT Status cuSurfObjectCreate(Handle *surface, const ResourceDescriptor *resource) {
  return api_call(__func__, [&] {
    require(pointee(resource).type == ResourceDescriptor::kArray &&
                driver().arrays[resource->array_or_address]->allows_surfaces,
            kInvalidValue, "a surface needs an array made with CUDA_ARRAY3D_SURFACE_LDST");
    add_view(surface, {image_of(*resource), current_device().ordinal, true, {}});
  });
}

SIM_EXPORT Status cuTexObjectDestroy(Handle texture) {
  return api_call(__func__, CallKind::kRelease, [&] { remove_view(texture, false); });
}

SIM_EXPORT Status cuSurfObjectDestroy(Handle surface) {
  return api_call(__func__, CallKind::kRelease, [&] { remove_view(surface, true); });
}

}  // namespace sim
