// What a texture or surface object refers to.
#pragma once

#include <cstdint>
#include <map>

namespace sim {

struct TexelFormat {
  enum Kind { kUnsigned, kSigned, kFloat };
  Kind kind;
  unsigned channel_bytes;
  unsigned channels;

  unsigned bytes() const { return channel_bytes * channels; }
};

// Rows of texels in device memory.
struct Image {
  uint64_t address;
  uint64_t width, height, pitch;
  TexelFormat format;
};

struct ImageView {
  Image image;
  int device;
  bool is_surface;
  bool zero_outside[2];  // Per axis; otherwise coordinates are clamped.
};

// By the handle that kernels get.
using ImageViews = std::map<uint64_t, ImageView>;

}  // namespace sim
