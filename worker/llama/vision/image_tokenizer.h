#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "proto/images.h"
#include "worker/llama/base/vocabulary.h"
#include "worker/llama/vision/image_runs.h"
#include "worker/llama/vision/lru_cache.h"
#include "worker/llama/vision/projector.h"

namespace drover {

// Turns an image's file into its ids in a prompt, and into the encoder's input for each of its
// runs. Safe on any thread. Both methods may block while the file is decoded.
//
// libmtmd knows how to lay out an image for each model. For Idefics3 it pads where `transformers`
// stretches, and shrinks without smoothing, so there the decoder scales and this class cuts tiles.
class ImageTokenizer {
 public:
  struct RunInput {
    mtmd::input_chunks_ptr owner;
    const mtmd_input_chunk* chunk;
  };

  // `image_size` is as in wire::Load. The projector must outlive this object.
  ImageTokenizer(const Projector& projector, const ProjectorFile& file, int image_size,
                 absl::Duration decode_timeout);

  int image_size() const { return image_size_; }

  absl::StatusOr<wire::TokenIds> Tokenize(const wire::Image& image, const std::string& cache_scope,
                                          const Vocabulary& vocabulary);
  absl::StatusOr<RunInput> InputOf(const ImageRun& run, std::function<bool()> cancelled);

 private:
  using Ids = std::vector<int32_t>;

  std::string CacheKey(const wire::Image& image, const std::string& cache_scope) const;
  absl::StatusOr<std::shared_ptr<const wire::DecodedImage>> Decode(const wire::Image& image,
                                                                   const std::string& cache_scope,
                                                                   std::function<bool()> cancelled);
  absl::StatusOr<RunInput> InputOf(const wire::DecodedImage& decoded, int index) const;
  absl::StatusOr<Ids> IdsOfWhole(const wire::Image& image, const wire::DecodedImage& decoded) const;
  absl::StatusOr<Ids> IdsOfTiles(const wire::Image& image, const wire::DecodedImage& decoded,
                                 const Vocabulary& vocabulary) const;
  absl::Status AddRun(const wire::Image& image, int index, const mtmd_input_chunk* run,
                      Ids& ids) const;

  const Projector& projector_;
  int tile_;        // 0 if libmtmd lays out the image.
  int tiled_size_;  // As in ProjectorFile.
  int image_size_;
  absl::Duration decode_timeout_;
  // A conversation sends its images again with each turn, and these spare decoding them again.
  LruCache<Ids> ids_{kImageIdsCacheBytes};
  LruCache<wire::DecodedImage> pixels_{kPixelCacheBytes};
};

}  // namespace drover
