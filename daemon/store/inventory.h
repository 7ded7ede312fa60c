// What a store holds.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace drover {

// The path with symlinks resolved, which identifies a model's file.
std::string RealPathOf(const std::filesystem::path& file);

// One complete model.
struct StoreEntry {
  std::filesystem::path folder() const { return file.parent_path(); }

  std::filesystem::path file;
  std::string real_path;
  std::string stamp;      // Changes when the file does.
  std::string reference;  // As `drover pull` takes it. Empty for the import of a local folder.
  // The names that could stand for it, best first. Other entries may have some of them too.
  std::vector<std::string> names;
  std::string quant;
  uint64_t bytes = 0;
  std::optional<absl::Time> last_used;
};

// In the order of their paths. It reads only folders, and skips those that cannot be read.
std::vector<StoreEntry> ListStore(const std::filesystem::path& root);

// Sets `last_used` for the model in `folder`, unless the store is read-only.
void MarkUsed(const std::filesystem::path& folder, absl::Time time);
std::optional<absl::Time> LastUse(const std::filesystem::path& folder);

}  // namespace drover
