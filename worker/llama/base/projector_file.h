// A model's vision projector, or mmproj: the GGUF file with its image encoder.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "drover/wire/v1/one_off.pb.h"
#include "proto/wire.h"

namespace drover {

struct ProjectorFile {
  std::filesystem::path path;
  wire::ProjectorFootprint footprint;
  // For Idefics3, whose tiles Drover cuts itself: the longer side that an image is scaled to.
  int tiled_size = 0;
};

// `setting` is the model's `mmproj`. A file that it names must be a vision projector. One that only
// lies beside the model is passed over if it is not, so that the model still serves text.
absl::StatusOr<std::optional<ProjectorFile>> FindProjector(const std::filesystem::path& model,
                                                           const std::string& setting);

// Marks a described generative model as taking images.
void DescribeVision(wire::ModelDescription& description);

}  // namespace drover
