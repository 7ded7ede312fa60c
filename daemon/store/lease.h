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

// Holds the lease until the last copy is destroyed. Null if `file`, with its links resolved, is not
// under `deletable`, or if the file system has no locks, in which case nothing is deleted either.
std::shared_ptr<const void> TakeLease(const std::filesystem::path& file,
                                      const std::filesystem::path& deletable);

// Keeps anyone from leasing these folders while the result exists. Links and files among them are
// skipped. MODEL_IN_USE if one is still leased after 3 s.
absl::StatusOr<std::vector<Fd>> ExcludeLeases(std::span<const std::filesystem::path> folders);

}  // namespace drover
