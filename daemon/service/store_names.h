// What a name means to `drover pull` and `drover rm`. No path is ever read from a name, since that
// would let a client reach files on the daemon's machine.
#pragma once

#include <set>
#include <span>
#include <string>

#include "daemon/pool/model_directory.h"
#include "daemon/store/inventory.h"
#include "daemon/store/removal.h"

namespace drover {

// The stored model that `wanted` names, in the store or in the config. Null if there is none.
const StoreEntry* FindEntry(std::span<const StoreEntry> entries, const ModelDirectory& directory,
                            const std::string& wanted);

struct ChosenRemoval {
  Removal removal;
  std::set<std::string> real_paths;  // Of the models' files.
};

// A name or a URL stands for one model. "hf:OWNER/REPO" stands for all its quantizations, and for
// unfinished downloads too. Fails if the config names one of the models.
absl::StatusOr<ChosenRemoval> ChooseRemoval(const std::filesystem::path& root,
                                            std::span<const StoreEntry> entries,
                                            const ModelDirectory& directory,
                                            const std::string& wanted);

}  // namespace drover
