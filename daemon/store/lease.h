// Keeps a model that is being served from being deleted, by any daemon that shares the store.
//
// A lease is a shared flock() on the model's folder, and a deletion takes the exclusive one. So a
// lease writes nothing, and ends when its holder dies.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/process/fd.h"

namespace drover {

// Takes a lease, which lasts until the last copy of the result is destroyed. The lease is empty if
// `file` is not under `deletable`, either as named or with symlinks resolved. It is also empty if a
// deletion holds the lock for 10 s, or if the file system has no locks (deletions then fail too).
std::shared_ptr<const void> TakeLease(const std::filesystem::path& file,
                                      const std::filesystem::path& deletable);

// Prevents new leases on these folders while the result exists. Entries that are not folders
// are skipped. Fails with MODEL_IN_USE if a folder is still leased after 3 s.
absl::StatusOr<std::vector<Fd>> ExcludeLeases(std::span<const std::filesystem::path> folders);

}  // namespace drover
