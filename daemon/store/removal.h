#pragma once

#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"

namespace drover {

// Deletes the models in `folders`, which are all in `home`, with their links, unfinished updates
// and cached digests. If that leaves no model there, deletes the home. Returns the bytes freed.
// Deletes nothing if the home is locked, or if a model is still leased after a wait of up to 3 s.
absl::StatusOr<uint64_t> RemoveModels(const std::filesystem::path& root,
                                      const std::filesystem::path& home,
                                      const std::vector<std::filesystem::path>& folders);

}  // namespace drover
