#include <gif_lib.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "worker/image/decoder/answer.h"
#include "worker/image/decoder/formats.h"

namespace drover::image {
namespace {

int ReadGifBytes(GifFileType* gif, GifByteType* to, int size) {
  auto& rest = *static_cast<std::span<const uint8_t>*>(gif->UserData);
  if (std::cmp_greater(size, rest.size())) RefuseAsDamaged("GIF", "it is cut off");
  std::ranges::copy(rest.first(size), to);
  rest = rest.subspan(size);
  return size;
}

[[noreturn]] void RefuseGif(int error) {
  const char* cause = GifErrorString(error);
  RefuseAsDamaged("GIF", cause != nullptr ? cause : "it is damaged");
}

void CheckGif(const GifFileType* gif, int result) {
  if (result != GIF_OK) RefuseGif(gif->Error);
}

// Reads up to the first frame's pixels, and returns the index of its transparent colour.
int SeekFirstFrame(GifFileType* gif) {
  GraphicsControlBlock control{.TransparentColor = NO_TRANSPARENT_COLOR};
  while (true) {
    GifRecordType record{};
    CheckGif(gif, DGifGetRecordType(gif, &record));
    if (record == IMAGE_DESC_RECORD_TYPE) break;
    if (record != EXTENSION_RECORD_TYPE) RefuseAsDamaged("GIF", "it has no frame");
    int code = 0;
    GifByteType* block = nullptr;
    CheckGif(gif, DGifGetExtension(gif, &code, &block));
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr)
      DGifExtensionToGCB(block[0], block + 1, &control);
    while (block != nullptr) CheckGif(gif, DGifGetExtensionNext(gif, &block));
  }
  CheckGif(gif, DGifGetImageDesc(gif));
  return control.TransparentColor;
}

// The rows of a frame, in the order in which the file has them.
std::vector<int> RowOrder(const GifImageDesc& frame) {
  using Passes = std::vector<std::pair<int, int>>;
  std::vector<int> rows;
  for (const auto& [first, step] :
       frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
    for (int y = first; y < frame.Height; y += step) rows.push_back(y);
  }
  return rows;
}

}  // namespace

// Not DGifSlurp(), which decodes every frame.
Canvas DecodeGif(std::span<const uint8_t> file) {
  int error = 0;
  GifFileType* gif = DGifOpen(&file, ReadGifBytes, &error);
  if (gif == nullptr) RefuseGif(error);
  const int transparent = SeekFirstFrame(gif);
  const GifImageDesc& frame = gif->Image;
  const ColorMapObject* palette = frame.ColorMap != nullptr ? frame.ColorMap : gif->SColorMap;
  if (palette == nullptr) RefuseAsDamaged("GIF", "it has no palette");

  Canvas canvas(std::max(gif->SWidth, frame.Left + frame.Width),
                std::max(gif->SHeight, frame.Top + frame.Height));
  std::vector<GifPixelType> indices(frame.Width);
  std::vector<uint8_t> rgba;
  for (const int y : RowOrder(frame)) {
    CheckGif(gif, DGifGetLine(gif, indices.data(), frame.Width));
    rgba.clear();
    for (const int index : indices) {
      const GifColorType colour =
          index < palette->ColorCount ? palette->Colors[index] : GifColorType();
      const uint8_t alpha = index == transparent ? 0 : 255;
      rgba.insert(rgba.end(), {colour.Red, colour.Green, colour.Blue, alpha});
    }
    canvas.Draw(frame.Left, frame.Top + y, rgba);
  }
  DGifCloseFile(gif, &error);
  return canvas;
}

}  // namespace drover::image
