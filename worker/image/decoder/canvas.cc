#include "worker/image/decoder/canvas.h"

#include <libexif/exif-data.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "proto/images.h"
#include "worker/image/decoder/answer.h"

namespace drover::image {

Canvas::Canvas(int64_t width, int64_t height) {
  const std::string size = absl::StrCat("has ", width, " by ", height, " pixels");
  if (width < 1 || height < 1) Refuse(size);
  if (width > kMaxImagePixels / height)
    Refuse(absl::StrCat(size, ", and the limit is ", kMaxImagePixels >> 20, " megapixels"));
  if (std::max(width, height) > kMaxImageAspect * std::min(width, height)) {
    Refuse(absl::StrCat(size, ", and one side may be at most ", kMaxImageAspect,
                        " times as long as the other"));
  }
  bitmap.set_width(static_cast<int>(width));
  bitmap.set_height(static_cast<int>(height));
  bitmap.mutable_rgb()->assign(3 * width * height, '\xFF');
}

void Canvas::Draw(int64_t x, int64_t y, std::span<const uint8_t> rgba) {
  if (y >= bitmap.height()) return;
  uint8_t* row = Row(y);
  for (size_t i = 0; i < rgba.size() && x < bitmap.width(); i += 4, ++x) {
    const int alpha = rgba[i + 3];
    for (int channel = 0; channel < 3; ++channel)
      row[3 * x + channel] = (rgba[i + channel] * alpha + 255 * (255 - alpha) + 127) / 255;
  }
}

void Canvas::ReadOrientation(std::span<const uint8_t> exif) {
  constexpr std::string_view kHeader("Exif\0\0", 6);
  std::string bytes(exif.begin(), exif.end());
  if (!bytes.starts_with(kHeader)) bytes.insert(0, kHeader);
  ExifData* data =
      exif_data_new_from_data(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  if (data == nullptr) return;
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry != nullptr && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2) {
    const int value = exif_get_short(entry->data, exif_data_get_byte_order(data));
    if (value >= 1 && value <= 8) orientation = value;
  }
  exif_data_unref(data);
}

wire::Bitmap Upright(wire::Bitmap stored, int orientation) {
  if (orientation == 1) return stored;
  const bool sideways = IsSideways(orientation);
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  wire::Bitmap upright;
  upright.set_width(sideways ? stored.height() : stored.width());
  upright.set_height(sideways ? stored.width() : stored.height());
  std::string& rgb = *upright.mutable_rgb();
  rgb.resize(stored.rgb().size());
  char* to = rgb.data();
  for (int64_t y = 0; y < upright.height(); ++y) {
    for (int64_t x = 0; x < upright.width(); ++x) {
      int64_t column = sideways ? y : x;
      int64_t row = sideways ? x : y;
      if (from_right) column = stored.width() - 1 - column;
      if (from_bottom) row = stored.height() - 1 - row;
      to = std::copy_n(&stored.rgb()[3 * (row * stored.width() + column)], 3, to);
    }
  }
  return upright;
}

}  // namespace drover::image
