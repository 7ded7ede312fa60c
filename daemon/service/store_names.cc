#include "daemon/service/store_names.h"

#include "absl/strings/match.h"
#include "daemon/store/layout.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

absl::StatusOr<Removal> RemovalOf(const std::filesystem::path& root,
                                  std::span<const StoreEntry> entries,
                                  const ModelDirectory& directory, const std::string& wanted) {
  const absl::StatusOr<ModelReference> reference = ParseHubReference(wanted);
  const bool all_quants = reference.ok() && reference->quant.empty() &&
                          absl::EqualsIgnoreCase(wanted, reference->ToString());
  if (const StoreEntry* entry = all_quants ? nullptr : FindEntry(entries, directory, wanted))
    return Removal{entry->folder().parent_path(), {entry->folder()}};
  absl::Status absent = Failure(Reason::kModelNotFound, "the store has no ", Quoted(wanted),
                                "; `drover list` shows what it has");
  if (!reference.ok())
    return wanted.empty() || absl::StrContains(wanted, '/') ? reference.status() : absent;

  Removal removal{.home = HomeOf(root, *reference)};
  const auto is_in_home = [&](const StoreEntry& entry) {
    return entry.folder().parent_path() == removal.home;
  };
  if (reference->quant.empty()) {
    // If the home has only unfinished downloads, any form of the reference stands for them.
    const bool all_revisions = all_quants && reference->revision.empty();
    removal.whole_home = (all_revisions || std::ranges::none_of(entries, is_in_home)) &&
                         std::filesystem::exists(removal.home);
    for (const StoreEntry& entry : entries) {
      if (all_quants && is_in_home(entry) &&
          (all_revisions || FolderName::Parse(entry.folder()).revision == reference->revision))
        removal.folders.push_back(entry.folder());
    }
  } else if (const std::filesystem::path unfinished =
                 removal.home / FolderName{reference->quant, reference->revision}.ToString();
             std::filesystem::exists(StagingOf(unfinished))) {
    removal.folders.push_back(unfinished);
  } else if (std::filesystem::exists(SourceFolderOf(removal.home))) {
    removal.folders.push_back(SourceFolderOf(removal.home));
  }
  if (removal.whole_home || !removal.folders.empty()) return removal;
  return absent;
}

}  // namespace

const StoreEntry* FindEntry(std::span<const StoreEntry> entries, const ModelDirectory& directory,
                            const std::string& wanted) {
  std::string real_path = directory.FindStored(wanted);
  if (const ModelDirectory::Entry* served = directory.Find(wanted); real_path.empty() && served)
    real_path = served->real_path;
  const auto found = std::ranges::find(entries, real_path, &StoreEntry::real_path);
  return found == entries.end() ? nullptr : &*found;
}

absl::StatusOr<ChosenRemoval> ChooseRemoval(const std::filesystem::path& root,
                                            std::span<const StoreEntry> entries,
                                            const ModelDirectory& directory,
                                            const std::string& wanted) {
  ChosenRemoval chosen;
  ASSIGN_OR_RETURN(chosen.removal, RemovalOf(root, entries, directory, wanted));
  for (const StoreEntry& entry : entries) {
    if (std::ranges::count(chosen.removal.folders, entry.folder()) > 0)
      chosen.real_paths.insert(entry.real_path);
  }
  for (const auto& [real_path, names] : directory.stored) {
    if (names.configured.empty() || !chosen.real_paths.contains(real_path)) continue;
    return Failure(Reason::kModelInUse, "the settings name this model, as ",
                   Quoted(names.configured), "; take it out of them and reload first");
  }
  return chosen;
}

}  // namespace drover
