#include <cstdio>  // jpeglib.h needs it first.

#include <jerror.h>
#include <jpeglib.h>

#include <algorithm>
#include <array>
#include <vector>

#include "worker/image/decoder/answer.h"
#include "worker/image/decoder/formats.h"

namespace drover::image {
namespace {

[[noreturn]] void OnJpegError(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  jpeg->err->format_message(jpeg, message.data());
  RefuseAsDamaged("JPEG", message.data());
}

// After these warnings libjpeg would make up the missing pixels. Others, such as that of stray
// bytes between markers, are usual for webcams and harmless.
void OnJpegWarning(j_common_ptr jpeg, int /*level*/) {
  const int code = jpeg->err->msg_code;
  if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
      code == JWRN_MUST_RESYNC)
    OnJpegError(jpeg);
}

// Each scan of a progressive file may take a few bytes, and a pass over all pixels.
void LimitScans(j_common_ptr jpeg) {
  if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > 100)
    RefuseAsDamaged("JPEG", "it has more than 100 scans");
}

void ReadCmykRow(jpeg_decompress_struct& jpeg, uint8_t* rgb) {
  std::vector<uint8_t> inks(size_t{4} * jpeg.output_width);
  JSAMPROW row = inks.data();
  jpeg_read_scanlines(&jpeg, &row, 1);
  // As Adobe's programs write it, and all others after them, 255 is no ink.
  for (size_t i = 0; i < inks.size(); i += 4) {
    for (size_t ink = 0; ink < 3; ++ink) *rgb++ = (inks[i + ink] * inks[i + 3] + 127) / 255;
  }
}

}  // namespace

Canvas DecodeJpeg(std::span<const uint8_t> file) {
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{.progress_monitor = LimitScans};
  jpeg_decompress_struct jpeg{.err = jpeg_std_error(&errors)};
  errors.error_exit = OnJpegError;
  errors.emit_message = OnJpegWarning;
  jpeg_create_decompress(&jpeg);
  jpeg.progress = &progress;
  jpeg_mem_src(&jpeg, file.data(), file.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xFFFF);
  jpeg_read_header(&jpeg, TRUE);

  Canvas canvas(jpeg.image_width, jpeg.image_height);
  for (jpeg_saved_marker_ptr marker = jpeg.marker_list; marker != nullptr; marker = marker->next)
    canvas.ReadOrientation({marker->data, marker->data_length});
  const bool cmyk = jpeg.out_color_space == JCS_CMYK;
  if (!cmyk) jpeg.out_color_space = JCS_RGB;
  jpeg_start_decompress(&jpeg);
  while (jpeg.output_scanline < jpeg.output_height) {
    JSAMPROW row = canvas.Row(jpeg.output_scanline);
    if (cmyk) {
      ReadCmykRow(jpeg, row);
    } else {
      jpeg_read_scanlines(&jpeg, &row, 1);
    }
  }
  jpeg_destroy_decompress(&jpeg);
  return canvas;
}

}  // namespace drover::image
