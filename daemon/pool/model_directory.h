#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/pool/stored_models.h"

namespace drover {

// The names of the models at one moment. It is never modified, so any thread may read it.
struct ModelDirectory {
  struct Entry {
    ModelSettingsPtr settings;
    DescriptionPtr description;        // As ModelRegistry::Model::KnownDescription().
    bool unusable = false;             // The store could not provide its file.
    std::string real_path;             // As in ModelFile.
    std::vector<std::string> aliases;  // Its own, its source, and its file's names in the store.
  };

  // Finds a model by its name or an alias, in any letter case and with or without Ollama's
  // ":latest". A reference to the hub may be in any of its forms. Null if there is none.
  const Entry* Find(std::string_view wanted) const;
  // The same for the models in the store, served or not. Returns its real path, or "".
  std::string FindStored(std::string_view wanted) const;

  std::vector<Entry> served;  // The configured models in the config's order, then the stored ones.
  std::map<std::string, StoredNames> stored;  // By real path.
};

}  // namespace drover
