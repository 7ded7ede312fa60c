#include "daemon/pool/stored_models.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "config/reference.h"

namespace drover {
namespace {

// A model that is being downloaded or imported shows up in the store before the pool gets its file,
// so until then it is recognized by its source.
bool HasFile(const ConfiguredFile& model, const StoredFile& stored) {
  if (!model.real_path.empty()) return model.real_path == stored.real_path;
  const std::string& source = model.settings->source;
  if (IsHubReference(source) != IsHubReference(stored.source)) return false;
  const std::string name = IsHubReference(source)
                               ? ParseHubReference(source).value_or(ModelReference()).ToString()
                               : ModelReference{.path = source}.DefaultName();
  return std::ranges::any_of(
      stored.names, [&](const std::string& one) { return absl::EqualsIgnoreCase(one, name); });
}

}  // namespace

std::vector<StoredNames> NameStored(std::span<const StoredFile> stored,
                                    std::span<const ConfiguredFile> configured) {
  std::map<std::string, const ConfiguredFile*> taken;
  for (const ConfiguredFile& model : configured) {
    taken[absl::AsciiStrToLower(model.settings->name)] = &model;
    for (const std::string& alias : model.settings->aliases)
      taken[absl::AsciiStrToLower(alias)] = &model;
  }
  std::map<std::string, int> claims;
  for (const StoredFile& file : stored) {
    for (const std::string& name : file.names) ++claims[absl::AsciiStrToLower(name)];
  }
  std::vector<StoredNames> all;
  for (const StoredFile& file : stored) {
    StoredNames& result = all.emplace_back();
    const auto has_it = [&](const ConfiguredFile& model) { return HasFile(model, file); };
    if (const auto owner = std::ranges::find_if(configured, has_it); owner != configured.end())
      result.configured = owner->settings->name;
    for (const std::string& name : file.names) {
      const auto holder = taken.find(absl::AsciiStrToLower(name));
      if (holder == taken.end() ? claims[absl::AsciiStrToLower(name)] == 1
                                : has_it(*holder->second))
        result.names.push_back(name);
    }
  }
  return all;
}

}  // namespace drover
