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

  std::string DefaultName() const;
  // For a repository: "hf:OWNER/REPO[@REVISION][:QUANT]".
  std::string ToString() const;
};

// A GGUF file's name in upper case, without ".gguf" and a shard's suffix such as "-00001-of-00003".
std::string GgufStem(std::string_view file);

// The `quant` that stands for exactly this GGUF file of a repository.
std::string QuantOfPath(std::string_view path);

// Whether `source` starts with "hf:" or with the hub's address.
bool IsHubReference(std::string_view source);

// Reads "[hf:]OWNER/REPO[@REVISION][:QUANT]", or the URL of a repository or of one of its files.
absl::StatusOr<ModelReference> ParseHubReference(std::string_view source);

// Reads a source that passes IsHubReference(), or else "FILE" or "FOLDER[:QUANT]".
absl::StatusOr<ModelReference> ParseReference(std::string_view source);

// Puts "hf:" before a source of the form OWNER/REPO, unless it may be a path relative to `folder`.
std::string WithHubPrefix(std::string_view source, const std::filesystem::path& folder);

}  // namespace drover
