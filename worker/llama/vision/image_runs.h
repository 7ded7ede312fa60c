// Ties the runs of image tokens in a prompt (proto/images.h) to the images that they stand for.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/wire.h"

namespace drover {

struct ImageRun {
  size_t begin;  // These two are indices into the prompt.
  size_t end;
  std::shared_ptr<const wire::Image> image;
  int index;  // Among the runs of that image.
  std::string cache_scope;
  std::string cache_key;  // Equal for two runs only if they may share an embedding.
};

// The hash in the ids of an image's run. `image_size` is the model's.
std::string HashOfRun(const wire::Image& image, int image_size, int index);

// The runs in the call's prompt, in order. Fails unless each is whole and belongs to one of the
// call's images.
absl::StatusOr<std::vector<ImageRun>> FindImageRuns(const wire::Generate& call, int image_size);

}  // namespace drover
