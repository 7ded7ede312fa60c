// The names of the models in the store, and which of them the config already serves.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/supervisor/model_assignment.h"

namespace drover {

// A model in the store.
struct StoredFile {
  std::string real_path;  // As in ModelFile.
  std::string stamp;      // Changes when the file does.
  std::string source;
  std::vector<std::string> names;                 // Candidates, best first.
  std::optional<absl::StatusOr<ModelFile>> file;  // Nothing until its header has been read.
};

struct ConfiguredFile {
  ModelSettingsPtr settings;
  std::string real_path;  // Empty until the store has given it its file.
};

struct StoredNames {
  // The candidates that stand for no other model, best first. Empty if there is none.
  std::vector<std::string> names;
  std::string configured;  // The name of the configured model that has this file, if any.
};

// One result for each of `stored`. Names are compared without regard to letter case. A configured
// model keeps its names, and a name that would fit two stored models goes to neither.
std::vector<StoredNames> NameStored(std::span<const StoredFile> stored,
                                    std::span<const ConfiguredFile> configured);

}  // namespace drover
