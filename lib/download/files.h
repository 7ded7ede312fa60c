// The store's work on the disk. Every failure is STORE_FAILED.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "lib/download/control.h"
#include "lib/process/fd.h"

namespace drover {

absl::Status DiskError(std::string_view verb, const std::filesystem::path& path, int error);

absl::Status MakeFolder(const std::filesystem::path& folder);

// Makes the folder, and waits until no other thread or process holds it.
absl::StatusOr<Fd> LockFolder(const std::filesystem::path& folder, const FetchControl& control);

// Refuses the store of a later release. With `mark`, gives a new store its version.
absl::Status CheckFormat(const std::filesystem::path& root, bool mark);

// The first .gguf file in the folder, by name: the one to open of a split model.
std::optional<std::filesystem::path> FirstGguf(const std::filesystem::path& folder);

// Flushes the files of `staged`, and renames it to `folder` in one step.
absl::Status Publish(const std::filesystem::path& staged, const std::filesystem::path& folder);

// Both in hex.
absl::StatusOr<std::string> Sha256OfFile(const std::filesystem::path& file,
                                         const FetchControl& control);
std::string Sha256(std::string_view bytes);

}  // namespace drover
