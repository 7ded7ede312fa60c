#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace drover {

// Where a model comes from: a Hugging Face repository, or a local file or folder.
struct ModelReference {
  std::string repo;  // "OWNER/REPO", safe in a URL and a path; empty for a local model.
  std::filesystem::path path;
  std::string quant;  // Upper case; empty for the default.

  std::string DefaultName() const;
};

bool IsHubReference(std::string_view source);

// Reads "hf:OWNER/REPO[:QUANT]", "FILE" or "FOLDER[:QUANT]".
absl::StatusOr<ModelReference> ParseReference(std::string_view source);

}  // namespace drover
