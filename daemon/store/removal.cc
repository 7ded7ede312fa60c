#include "daemon/store/removal.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>

#include "daemon/store/layout.h"
#include "daemon/store/lease.h"
#include "lib/download/digest.h"
#include "lib/download/files.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> EntriesToDelete(const Removal& removal) {
  std::vector<fs::path> doomed;
  for (const fs::path& entry : fs::directory_iterator(removal.home)) {
    const auto belongs_to = [&](const fs::path& folder) {
      std::error_code error;
      return entry == folder || entry == StagingOf(folder) ||
             fs::read_symlink(entry, error) == folder.filename();
    };
    if (removal.whole_home || std::ranges::any_of(removal.folders, belongs_to))
      doomed.push_back(entry);
  }
  return doomed;
}

// An import by release 0.1.0 is reached through a link beside it.
std::vector<fs::path> LinksTo(const fs::path& home) {
  std::vector<fs::path> links;
  for (const fs::path& entry : fs::directory_iterator(home.parent_path())) {
    if (std::error_code error; fs::read_symlink(entry, error) == home.filename())
      links.push_back(entry);
  }
  return links;
}

}  // namespace

absl::StatusOr<uint64_t> RemoveModels(const fs::path& root, const Removal& removal,
                                      const std::function<absl::Status()>& approve) {
  const fs::path& home = removal.home;
  const Fd lock(open(home.c_str(), O_RDONLY | O_CLOEXEC));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    return Failure(Reason::kModelInUse, home.filename().string(),
                   " is locked by a download or another deletion");
  }
  const fs::path bin = home / ".removed";
  Discard(bin);
  const std::vector<fs::path> doomed = EntriesToDelete(removal);
  {
    ASSIGN_OR_RETURN(const std::vector<Fd> unleased, ExcludeLeases(doomed));
    RETURN_IF_ERROR(approve());
    // Rename first, so that a deletion cut short by a kill leaves nothing that looks like a model.
    RETURN_IF_ERROR(MakeFolder(bin));
    for (const fs::path& entry : doomed) {
      if (rename(entry.c_str(), (bin / entry.filename()).c_str()) != 0)
        return DiskError("delete", entry, errno);
    }
  }
  uint64_t bytes = 0;
  const std::vector<fs::path> links = LinksTo(home);
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(bin)) {
    if (!entry.is_regular_file() || entry.path().filename().string().starts_with('.')) continue;
    bytes += entry.file_size();
    const fs::path inside = entry.path().lexically_relative(bin);
    Discard(DigestEntry(home / inside, DigestFolder(root)));
    for (const fs::path& link : links) Discard(DigestEntry(link / inside, DigestFolder(root)));
  }
  fs::remove_all(bin);
  if (fs::is_empty(home)) std::ranges::for_each(links, Discard);
  RemoveEmptyHome(home);
  return bytes;
}

}  // namespace drover
