#include "daemon/pool/model_directory.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "config/reference.h"

namespace drover {
namespace {

// The most literal comes first.
std::vector<std::string> Spellings(std::string_view wanted) {
  constexpr std::string_view kLatest = ":latest";
  std::vector<std::string> spellings = {std::string(wanted)};
  if (absl::EndsWithIgnoreCase(wanted, kLatest))
    spellings.emplace_back(wanted.substr(0, wanted.size() - kLatest.size()));
  if (const absl::StatusOr<ModelReference> reference = ParseHubReference(wanted); reference.ok())
    spellings.push_back(reference->ToString());
  return spellings;
}

bool HasName(const std::vector<std::string>& names, std::string_view wanted) {
  return std::ranges::any_of(
      names, [&](const std::string& name) { return absl::EqualsIgnoreCase(name, wanted); });
}

}  // namespace

const ModelDirectory::Entry* ModelDirectory::Find(std::string_view wanted) const {
  for (const std::string& name : Spellings(wanted)) {
    for (const Entry& entry : served) {
      if (absl::EqualsIgnoreCase(entry.settings->name, name)) return &entry;
    }
    for (const Entry& entry : served) {
      if (HasName(entry.aliases, name)) return &entry;
    }
  }
  return nullptr;
}

std::string ModelDirectory::FindStored(std::string_view wanted) const {
  for (const std::string& name : Spellings(wanted)) {
    for (const auto& [real_path, model] : stored) {
      if (HasName(model.names, name)) return real_path;
    }
  }
  return "";
}

}  // namespace drover
