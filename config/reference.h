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
  std::string quant;     // Upper case; empty for the default.
  std::string revision;  // A branch, tag or commit; empty for the main branch.
  std::string mmproj;    // As in the model's settings.

  std::string DefaultName() const;
  // For a repository: "hf:OWNER/REPO[@REVISION][:QUANT]".
  std::string ToString() const;
};

// The `quant` that stands for exactly this GGUF file of a repository.
std::string QuantOfPath(std::string_view path);

// Whether `source` starts with "hf:" or with the hub's address.
bool IsHubReference(std::string_view source);

// Reads "[hf:]OWNER/REPO[@REVISION][:QUANT]", or the URL of a repository or of one of its files.
absl::StatusOr<ModelReference> ParseHubReference(std::string_view source);

// Reads a source that passes IsHubReference(), or else "FILE" or "FOLDER[:QUANT]".
absl::StatusOr<ModelReference> ParseReference(std::string_view source);

// Names a model's set of files: its source, with its `mmproj` if that is set. Models with the same
// key share one ModelFile.
std::string SourceKey(std::string_view source, std::string_view mmproj);
absl::StatusOr<ModelReference> ParseSourceKey(std::string_view key);

// Puts "hf:" before a source of the form OWNER/REPO, unless it may be a path relative to `folder`.
std::string WithHubPrefix(std::string_view source, const std::filesystem::path& folder);

}  // namespace drover
