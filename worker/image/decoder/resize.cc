#include "worker/image/decoder/resize.h"

#include <zimg++.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "worker/image/decoder/answer.h"

namespace drover::image {
namespace {

// One colour channel, with rows that are aligned as zimg needs them.
class Plane {
 public:
  Plane(size_t width, size_t height)
      : blocks_per_row_(width / sizeof(Block) + 1), blocks_(blocks_per_row_ * height) {}

  uint8_t* Row(size_t y) { return reinterpret_cast<uint8_t*>(&blocks_[y * blocks_per_row_]); }

  template <typename Buffer>
  Buffer As() {
    Buffer buffer;
    buffer.data() = Row(0);
    buffer.stride() = static_cast<ptrdiff_t>(blocks_per_row_ * sizeof(Block));
    buffer.mask() = ZIMG_BUFFER_MAX;
    return buffer;
  }

 private:
  struct alignas(64) Block {
    std::array<uint8_t, 64> bytes;
  };

  size_t blocks_per_row_;
  std::vector<Block> blocks_;
};

zimgxx::FilterGraph LanczosGraph(Size from, Size to) {
  const auto format = [](Size size) {
    zimgxx::zimage_format plane;
    plane.width = size.width;
    plane.height = size.height;
    plane.pixel_type = ZIMG_PIXEL_BYTE;
    plane.pixel_range = ZIMG_RANGE_FULL;
    return plane;
  };
  zimgxx::zfilter_graph_builder_params parameters;
  parameters.resample_filter = ZIMG_RESIZE_LANCZOS;
  try {
    return zimgxx::FilterGraph(zimgxx::FilterGraph::build(format(from), format(to), &parameters));
  } catch (const zimgxx::zerror& error) {
    Refuse(absl::StrCat("cannot be resized: ", error.msg));
  }
}

// Sets the longer side to `longer`, and has `round` adjust the shorter one that is in proportion.
template <typename Round>
Size Scaled(Size size, int longer, const Round& round) {
  const double aspect = static_cast<double>(size.width) / size.height;
  if (size.width >= size.height) return {longer, round(static_cast<int>(longer / aspect))};
  return {round(static_cast<int>(longer * aspect)), longer};
}

}  // namespace

Size WithinSquare(Size size, int side) {
  const double scale = std::min(1.0, side / std::sqrt(1.0 * size.width * size.height));
  return {std::max(1, static_cast<int>(size.width * scale)),
          std::max(1, static_cast<int>(size.height * scale))};
}

Size WithLongerSide(Size size, int side) {
  return Scaled(size, side,
                [&](int shorter) { return std::clamp(shorter + shorter % 2, 1, side); });
}

Size InWholeTiles(Size size, int tile) {
  const auto round_up = [&](int length) { return (length + tile - 1) / tile * tile; };
  return Scaled(size, round_up(std::max(size.width, size.height)), round_up);
}

wire::Bitmap Resized(wire::Bitmap from, Size size) {
  if (from.width() == size.width && from.height() == size.height) return from;
  const zimgxx::FilterGraph graph = LanczosGraph({from.width(), from.height()}, size);
  Plane in(from.width(), from.height());
  Plane out(size.width, size.height);
  Plane scratch(graph.get_tmp_size(), 1);
  wire::Bitmap to;
  to.set_width(size.width);
  to.set_height(size.height);
  to.mutable_rgb()->resize(size_t{3} * size.width * size.height);
  for (int channel = 0; channel < 3; ++channel) {
    const char* source = from.rgb().data() + channel;
    for (int y = 0; y < from.height(); ++y) {
      for (uint8_t& value : std::span(in.Row(y), from.width()))
        value = *std::exchange(source, source + 3);
    }
    graph.process(in.As<zimgxx::zimage_buffer_const>(), out.As<zimgxx::zimage_buffer>(),
                  scratch.Row(0));
    char* target = to.mutable_rgb()->data() + channel;
    for (int y = 0; y < size.height; ++y) {
      for (const uint8_t value : std::span(out.Row(y), size.width))
        *std::exchange(target, target + 3) = static_cast<char>(value);
    }
  }
  return to;
}

}  // namespace drover::image
