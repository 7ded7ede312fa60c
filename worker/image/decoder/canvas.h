#pragma once

#include <cstdint>
#include <span>

#include "proto/wire.h"

namespace drover::image {

// The pixels of a file, as it stores them.
class Canvas {
 public:
  // Starts white. Refuses a size over the limits, so make it from the file's header, before
  // anything is decoded.
  Canvas(int64_t width, int64_t height);

  // Draws a row of RGBA pixels over white, from the column `x` on. What is outside is left out.
  void Draw(int64_t x, int64_t y, std::span<const uint8_t> rgba);
  uint8_t* Row(int64_t y) {
    return reinterpret_cast<uint8_t*>(bitmap.mutable_rgb()->data()) + 3 * y * bitmap.width();
  }

  // Sets `orientation` from EXIF data, with or without its "Exif" header.
  void ReadOrientation(std::span<const uint8_t> exif);

  wire::Bitmap bitmap;
  int orientation = 1;  // EXIF's number, from 1 to 8.
};

// Whether turning an image upright exchanges its width and height.
inline bool IsSideways(int orientation) { return orientation >= 5; }

wire::Bitmap Upright(wire::Bitmap stored, int orientation);

}  // namespace drover::image
