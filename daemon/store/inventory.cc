#include "daemon/store/inventory.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "daemon/store/layout.h"
#include "lib/download/digest.h"
#include "lib/download/files.h"
#include "lib/text/display.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUsedFile = ".last_used";

// The entries that are not hidden, sorted.
std::vector<fs::path> Children(const fs::path& folder) {
  std::vector<fs::path> children;
  std::error_code error;
  for (fs::directory_iterator child(folder, error); child != fs::directory_iterator();
       child.increment(error)) {
    if (!child->path().filename().string().starts_with('.')) children.push_back(child->path());
  }
  std::ranges::sort(children);
  return children;
}

// Whether `path` is only another name for a folder beside it.
bool IsAlias(const fs::path& path) {
  std::error_code error;
  const fs::path target = fs::read_symlink(path, error);
  return !error && !target.has_parent_path();
}

StoreEntry EntryOf(const fs::path& file) {
  StoreEntry entry{.file = file,
                   .real_path = RealPathOf(file),
                   .quant = Printable(FolderName::Parse(file.parent_path()).quant)};
  for (const fs::path& part : GgufFilesWithProjector(entry.folder())) {
    const FileStamp stamp = FileStamp::Of(part);
    entry.bytes += stamp.size;
    absl::StrAppend(&entry.stamp, stamp.ToString(), " ");
  }
  entry.last_used = LastUse(entry.folder());
  return entry;
}

// `bases` are the names of the home, shortest first. The default quantization needs no tag, and
// neither does the only one in a short name.
void AddNames(const std::vector<std::string>& bases, bool only_one, StoreEntry& entry) {
  const FolderName name = FolderName::Parse(entry.folder());
  const fs::path link = entry.folder().parent_path() /
                        FolderName{std::string(kDefaultLink), name.revision}.ToString();
  std::error_code error;
  const bool is_default = fs::equivalent(link, entry.folder(), error);
  for (const std::string& base : bases) {
    const std::string untagged =
        Printable(absl::StrCat(base, name.revision.empty() ? "" : "@", name.revision));
    if (is_default) entry.names.push_back(untagged);
    entry.names.push_back(absl::StrCat(untagged, ":", entry.quant));
    if (!is_default && only_one && &base == &bases.front()) entry.names.push_back(untagged);
  }
}

std::vector<StoreEntry> ListHome(const fs::path& home, const std::vector<std::string>& bases) {
  std::vector<StoreEntry> entries;
  for (const fs::path& folder : Children(home)) {
    const std::optional<fs::path> file = IsAlias(folder) ? std::nullopt : FirstGguf(folder);
    if (file) entries.push_back(EntryOf(*file));
  }
  for (StoreEntry& entry : entries) AddNames(bases, entries.size() == 1, entry);
  return entries;
}

}  // namespace

std::string RealPathOf(const std::filesystem::path& file) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(file, error);
  return error ? file : real;
}

std::vector<StoreEntry> ListStore(const fs::path& root) {
  std::vector<StoreEntry> all;
  for (const fs::path& owner : Children(root / "hf")) {
    for (const fs::path& home : Children(owner)) {
      const std::string repo = owner.filename() / home.filename();
      for (StoreEntry& entry : ListHome(home, {home.filename(), repo, "hf:" + repo})) {
        entry.reference = entry.names.back();
        all.push_back(std::move(entry));
      }
    }
  }
  for (const fs::path& home : Children(root / "local")) {
    if (IsAlias(home)) continue;
    const std::string hashed = home.filename();
    std::ranges::move(ListHome(home, {hashed.substr(0, hashed.rfind('-')), hashed}),
                      std::back_inserter(all));
  }
  return all;
}

std::optional<absl::Time> LastUse(const fs::path& folder) {
  const FileStamp used = FileStamp::Of(folder / kUsedFile);
  return used.inode != 0 ? std::optional(used.modified) : std::nullopt;
}

void MarkUsed(const fs::path& folder, absl::Time time) {
  const Fd file(open((folder / kUsedFile).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
  const std::array times = {absl::ToTimespec(time), absl::ToTimespec(time)};
  if (file.valid()) futimens(file.get(), times.data());
}

}  // namespace drover
