// File operations for the store, the directory of downloaded models and runtimes. Disk errors are
// STORE_FAILED.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/download/control.h"
#include "lib/process/fd.h"

namespace drover {

absl::Status DiskError(std::string_view verb, const std::filesystem::path& path, int error);

// Calls `task`, and returns what std::filesystem throws as an error.
template <typename Task>
auto CatchingDiskErrors(const Task& task) -> decltype(task()) {
  try {
    return task();
  } catch (const std::filesystem::filesystem_error& error) {
    return Failure(Reason::kStoreFailed, error.what());
  }
}

absl::Status MakeFolder(const std::filesystem::path& folder);

// Creates the folder, waits until no other thread or process has it locked, and locks it. The lock
// lasts as long as the returned descriptor.
absl::StatusOr<Fd> LockFolder(const std::filesystem::path& folder, const FetchControl& control);

// Creates and locks the folder NAME-UID in the store at `root`, which only this user can open.
// Fails with kAlreadyExists if another process has it locked.
struct PrivateFolder {
  static std::filesystem::path PathOf(const std::filesystem::path& root, std::string_view name);
  static absl::StatusOr<PrivateFolder> Lock(const std::filesystem::path& root,
                                            std::string_view name);

  std::filesystem::path path;
  Fd lock;
};

// Fails if the store at `root` has another format version, as from a later release. With `mark`,
// writes the version into a store that has none.
absl::Status CheckFormat(const std::filesystem::path& root, bool mark);

// Sorted by name, and without a stored model's vision projector.
std::vector<std::filesystem::path> GgufFiles(const std::filesystem::path& folder);
// The same, and then the projector if there is one.
std::vector<std::filesystem::path> GgufFilesWithProjector(const std::filesystem::path& folder);
// The first of them. For a split model, that is the part to open.
std::optional<std::filesystem::path> FirstGguf(const std::filesystem::path& folder);

// Waits until the folder and all that it holds are on disk.
absl::Status SyncFolder(const std::filesystem::path& folder);

// Syncs the files in `staged` to disk, and atomically renames it to `folder`, whose old contents
// are deleted. On a file system without RENAME_EXCHANGE, there is a brief moment with neither.
absl::Status Publish(const std::filesystem::path& staged, const std::filesystem::path& folder);

// Deletes a file or a folder with its contents, as far as it can.
void Discard(const std::filesystem::path& path);

// Both return the digest in hex.
absl::StatusOr<std::string> Sha256OfFile(const std::filesystem::path& file,
                                         const FetchControl& control);
std::string Sha256(std::string_view bytes);

}  // namespace drover
