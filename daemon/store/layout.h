// Where things are in a store. docs/store.md has the layout. A *home* is the folder of one
// repository or imported folder, and has a folder for each quantization and revision.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "config/reference.h"

namespace drover {

// Stands for the quantization of a reference that names none.
inline constexpr std::string_view kDefaultLink = "default";

// The name of a model's folder in its home: "QUANT" or "QUANT@REVISION".
struct FolderName {
  static FolderName Parse(const std::filesystem::path& folder);
  std::string ToString() const;

  std::string quant;
  std::string revision;
};

// Whether the reference is to a GGUF file, which is used where it is.
bool IsPlainFile(const ModelReference& reference);

// May read all of a local folder's files, whose contents are part of the name.
std::filesystem::path HomeOf(const std::filesystem::path& root, const ModelReference& reference);

// The GGUF file to open, if the store has the model.
std::optional<std::filesystem::path> FindModel(const std::filesystem::path& root,
                                               const ModelReference& reference);

// Makes the model at `folder` the one for references that name no quantization.
absl::Status LinkDefault(const std::filesystem::path& folder);

// Where the model at `folder` is put together, and where safetensors are downloaded to.
std::filesystem::path StagingOf(const std::filesystem::path& folder);
inline std::filesystem::path SourceFolderOf(const std::filesystem::path& home) {
  return home / ".source";
}

// Deletes a home if it is empty, and then its parent likewise.
void RemoveEmptyHome(const std::filesystem::path& home);

}  // namespace drover
