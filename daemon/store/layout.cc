#include "daemon/store/layout.h"

#include <fcntl.h>
#include <unistd.h>

#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "lib/download/digest.h"
#include "lib/download/files.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

// The store's name for the import of a local folder. `identify` describes one of its files.
template <typename Identify>
std::string ImportName(const fs::path& folder, const Identify& identify) {
  std::set<std::string> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const fs::path type = entry.path().extension();
    if (type != ".safetensors" && type != ".json" && type != ".jinja") continue;
    files.insert(absl::StrCat(entry.path().string(), " ", identify(entry), "\n"));
  }
  std::string all;
  for (const std::string& file : files) all += file;
  return folder.filename().string() + "-" + Sha256(all).substr(0, 12);
}

// The name changes with the folder's contents, so that a retrained model is imported again.
fs::path HomeOfImport(const fs::path& folder, const fs::path& root) {
  fs::path home = root / "local" / ImportName(folder, [&](const fs::path& file) {
                    const Fd fd(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
                    // The import reports a file that cannot be read.
                    return CachedDigest(file, fd.get(), DigestFolder(root)).value_or("");
                  });
  std::error_code error;
  if (fs::exists(home, error)) return home;
  if (fs::is_symlink(home, error)) fs::remove(home, error);  // Its target has been deleted.
  // A migration: release 0.1.0 named an import after its files' sizes and times.
  fs::path old = root / "local" / ImportName(folder, [&](const fs::directory_entry& file) {
                   return absl::StrCat(file.file_size(error), " ",
                                       file.last_write_time(error).time_since_epoch().count());
                 });
  // It is linked to only once, since other contents could have the same sizes and times.
  const fs::path adopted = old / ".adopted";
  if (!fs::exists(old, error) || fs::is_symlink(adopted, error)) return home;
  fs::create_directory_symlink(old.filename(), home, error);
  if (!fs::exists(home, error)) return old;  // The store is read-only.
  fs::create_symlink(home.filename(), adopted, error);
  return home;
}

// The hub ignores letter case in names, so one repository must not get two homes.
fs::path ChildInAnyCase(const fs::path& folder, const fs::path& name) {
  std::error_code error;
  if (fs::exists(folder / name, error)) return folder / name;
  for (const fs::path& child : fs::directory_iterator(folder, error)) {
    if (absl::EqualsIgnoreCase(child.filename().string(), name.string())) return child;
  }
  return folder / name;
}

}  // namespace

FolderName FolderName::Parse(const fs::path& folder) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(folder.filename().string(), absl::MaxSplits('@', 1));
  return {parts.first, absl::StrReplaceAll(parts.second, {{"+", "/"}})};
}

std::string FolderName::ToString() const {
  return revision.empty() ? quant : quant + "@" + absl::StrReplaceAll(revision, {{"/", "+"}});
}

bool IsPlainFile(const ModelReference& reference) {
  std::error_code error;
  return reference.repo.empty() && !fs::is_directory(reference.path, error);
}

fs::path HomeOf(const fs::path& root, const ModelReference& reference) {
  if (reference.repo.empty()) return HomeOfImport(reference.path, root);
  const fs::path repo = reference.repo;
  if (std::error_code error; fs::exists(root / "hf" / repo, error)) return root / "hf" / repo;
  return ChildInAnyCase(ChildInAnyCase(root / "hf", repo.parent_path()), repo.filename());
}

std::optional<fs::path> FindModel(const fs::path& root, const ModelReference& reference) {
  if (IsPlainFile(reference)) return reference.path;
  const fs::path home = HomeOf(root, reference);
  if (!reference.quant.empty())
    return FirstGguf(home / FolderName{reference.quant, reference.revision}.ToString());
  const fs::path link = home / FolderName{std::string(kDefaultLink), reference.revision}.ToString();
  std::error_code error;
  const fs::path chosen = fs::read_symlink(link, error);
  return FirstGguf(error ? link : home / chosen);
}

absl::Status LinkDefault(const fs::path& folder) {
  const fs::path link =
      folder.parent_path() /
      FolderName{std::string(kDefaultLink), FolderName::Parse(folder).revision}.ToString();
  std::error_code error;
  fs::remove(link, error);
  fs::create_directory_symlink(folder.filename(), link, error);
  return error ? DiskError("write", link, error.value()) : absl::OkStatus();
}

fs::path StagingOf(const fs::path& folder) {
  return folder.parent_path() / absl::StrCat(".", folder.filename().string(), ".partial");
}

void RemoveEmptyHome(const fs::path& home) {
  if (rmdir(home.c_str()) == 0) rmdir(home.parent_path().c_str());
}

}  // namespace drover
