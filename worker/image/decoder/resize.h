#pragma once

#include "proto/wire.h"

namespace drover::image {

struct Size {
  int width;
  int height;
};

// Shrinks a size that has a larger area than a square of `side`, and keeps its proportions.
Size WithinSquare(Size size, int side);

// The two steps of Idefics3's preprocessing, which round as `transformers` does.
Size WithLongerSide(Size size, int side);
Size InWholeTiles(Size size, int tile);

// With a Lanczos filter.
wire::Bitmap Resized(wire::Bitmap from, Size size);

}  // namespace drover::image
