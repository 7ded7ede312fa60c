#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "absl/status/statusor.h"

namespace drover {

// What to delete from one home.
struct Removal {
  std::filesystem::path home;
  std::vector<std::filesystem::path> folders;  // With their links and unfinished downloads.
  bool whole_home = false;                     // Also all else that is there.
};

// Deletes the models and their cached digests, and the home if that leaves it empty. Returns the
// bytes freed. Deletes nothing if the home is locked, if a model is still leased after a wait of up
// to 3 s, or if `approve`, which is called last, fails.
absl::StatusOr<uint64_t> RemoveModels(const std::filesystem::path& root, const Removal& removal,
                                      const std::function<absl::Status()>& approve);

}  // namespace drover
