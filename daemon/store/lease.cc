#include "daemon/store/lease.h"

#include <fcntl.h>
#include <sys/file.h>

#include <set>

#include "absl/time/clock.h"
#include "lib/download/files.h"
#include "lib/errors/failure.h"

namespace drover {
namespace {

// Enough for a reload to unload an idle model, so that `drover reload && drover rm` works.
constexpr absl::Duration kUnloadTime = absl::Seconds(3);
// Enough for a deletion to find that another folder is leased, and give up.
constexpr absl::Duration kDeletionTime = absl::Seconds(10);
constexpr absl::Duration kLockRetry = absl::Milliseconds(20);

// Retries the lock for up to `patience`, and subtracts the time waited from it.
bool LockWithin(const Fd& folder, int mode, absl::Duration& patience) {
  for (; flock(folder.get(), mode | LOCK_NB) != 0; patience -= kLockRetry) {
    if (errno != EWOULDBLOCK || patience <= absl::ZeroDuration()) return false;
    absl::SleepFor(kLockRetry);
  }
  return true;
}

}  // namespace

std::shared_ptr<const void> TakeLease(const std::filesystem::path& file,
                                      const std::filesystem::path& deletable) {
  auto lease = std::make_shared<std::vector<Fd>>();
  absl::Duration patience = kDeletionTime;
  const auto lock_if_inside = [&](const std::filesystem::path& path,
                                  const std::filesystem::path& root) {
    if (root.empty() || !path.string().starts_with((root / "").string())) return;
    Fd folder(open(path.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
    if (LockWithin(folder, LOCK_SH, patience)) lease->push_back(std::move(folder));
  };
  // Symlinks may lead out of the store, or into it.
  lock_if_inside(file, deletable);
  std::error_code error;
  lock_if_inside(std::filesystem::canonical(file, error),
                 std::filesystem::canonical(deletable, error));
  return lease;
}

absl::StatusOr<std::vector<Fd>> ExcludeLeases(std::span<const std::filesystem::path> folders) {
  std::vector<Fd> locks;
  absl::Duration patience = kUnloadTime;
  std::set<std::filesystem::path> seen;
  for (const std::filesystem::path& name : folders) {
    std::error_code error;
    const std::filesystem::path folder = std::filesystem::canonical(name, error);
    if (!std::filesystem::is_directory(folder, error) || !seen.insert(folder).second) continue;
    Fd lock(open(folder.c_str(), O_RDONLY | O_CLOEXEC));
    if (!lock.valid()) return DiskError("delete", folder, errno);
    if (!LockWithin(lock, LOCK_EX, patience)) {
      return Failure(
          Reason::kModelInUse, "its quantization ", folder.filename().string(),
          " is still being served: by this daemon, until a reload has finished replacing it, or by "
          "another daemon with the same store, which has it loaded or configured");
    }
    locks.push_back(std::move(lock));
  }
  return locks;
}

}  // namespace drover
