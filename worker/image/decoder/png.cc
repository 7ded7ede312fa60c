#include <png.h>

#include <algorithm>
#include <vector>

#include "worker/image/decoder/answer.h"
#include "worker/image/decoder/formats.h"

namespace drover::image {
namespace {

void ReadPngBytes(png_structp png, png_bytep to, size_t size) {
  auto& rest = *static_cast<std::span<const uint8_t>*>(png_get_io_ptr(png));
  if (size > rest.size()) RefuseAsDamaged("PNG", "it is cut off");
  std::ranges::copy(rest.first(size), to);
  rest = rest.subspan(size);
}

}  // namespace

// Not libpng's simplified API, which takes 16-bit samples for linear light and so brightens them.
Canvas DecodePng(std::span<const uint8_t> file) {
  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr,
      [](png_structp /*png*/, png_const_charp error) { RefuseAsDamaged("PNG", error); },
      [](png_structp /*png*/, png_const_charp /*warning*/) {});
  png_infop info = png_create_info_struct(png);
  png_set_read_fn(png, &file, ReadPngBytes);
  png_read_info(png, info);

  Canvas canvas(png_get_image_width(png, info), png_get_image_height(png, info));
  png_set_expand(png);
  png_set_scale_16(png);
  png_set_gray_to_rgb(png);
  png_set_add_alpha(png, 0xFF, PNG_FILLER_AFTER);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  // Only an interlaced file comes back to a row.
  const size_t rows = passes > 1 ? canvas.bitmap.height() : 1;
  const size_t stride = png_get_rowbytes(png, info);
  std::vector<uint8_t> rgba(rows * stride);
  for (int pass = 1; pass <= passes; ++pass) {
    for (int y = 0; y < canvas.bitmap.height(); ++y) {
      const std::span<uint8_t> row = std::span(rgba).subspan(y % rows * stride, stride);
      png_read_row(png, row.data(), nullptr);
      if (pass == passes) canvas.Draw(0, y, row);
    }
  }
  png_read_end(png, info);
  png_bytep exif = nullptr;
  if (png_uint_32 size = 0; png_get_eXIf_1(png, info, &size, &exif) != 0)
    canvas.ReadOrientation({exif, size});
  png_destroy_read_struct(&png, &info, nullptr);
  return canvas;
}

std::string EncodePng(const wire::Bitmap& bitmap) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(bitmap.width()),
                  .height = static_cast<png_uint_32>(bitmap.height()),
                  .format = PNG_FORMAT_RGB,
                  .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&image, file.data(), &size, 0, bitmap.rgb().data(), 0, nullptr) ==
      0)
    Refuse(std::string("cannot be converted to PNG: ") + image.message);
  file.resize(size);
  return file;
}

}  // namespace drover::image
