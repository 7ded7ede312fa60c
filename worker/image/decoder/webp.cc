#include <webp/decode.h>
#include <webp/demux.h>

#include <vector>

#include "worker/image/decoder/answer.h"
#include "worker/image/decoder/formats.h"

namespace drover::image {

Canvas DecodeWebp(std::span<const uint8_t> file) {
  const WebPData data{file.data(), file.size()};
  WebPDemuxer* chunks = WebPDemux(&data);
  WebPIterator frame{};
  if (chunks == nullptr || WebPDemuxGetFrame(chunks, 1, &frame) == 0)
    RefuseAsDamaged("WebP", "it is cut off, or its header is damaged");

  // libwebp has checked that the frame lies inside the canvas.
  Canvas canvas(WebPDemuxGetI(chunks, WEBP_FF_CANVAS_WIDTH),
                WebPDemuxGetI(chunks, WEBP_FF_CANVAS_HEIGHT));
  const size_t stride = size_t{4} * frame.width;
  std::vector<uint8_t> rgba(stride * frame.height);
  if (WebPDecodeRGBAInto(frame.fragment.bytes, frame.fragment.size, rgba.data(), rgba.size(),
                         static_cast<int>(stride)) == nullptr)
    RefuseAsDamaged("WebP", "its pixel data is damaged");
  for (int y = 0; y < frame.height; ++y)
    canvas.Draw(frame.x_offset, frame.y_offset + y, std::span(rgba).subspan(y * stride, stride));
  if (WebPChunkIterator exif{}; WebPDemuxGetChunk(chunks, "EXIF", 1, &exif) != 0)
    canvas.ReadOrientation({exif.chunk.bytes, exif.chunk.size});
  WebPDemuxDelete(chunks);
  return canvas;
}

}  // namespace drover::image
