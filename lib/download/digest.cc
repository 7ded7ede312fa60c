#include "lib/download/digest.h"

#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <fstream>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "lib/download/files.h"
#include "lib/errors/macros.h"
#include "lib/process/proc.h"

namespace drover {
namespace {

constexpr size_t kDigestSize = 32;

FileStamp StampOf(const struct stat& info) {
  return {info.st_dev, info.st_ino, info.st_size, absl::TimeFromTimespec(info.st_mtim),
          absl::TimeFromTimespec(info.st_ctim)};
}

// So that `sudo droverd --check` leaves nothing in the store that the daemon cannot replace.
bool IsOurs(const std::filesystem::path& folder) {
  struct stat info{};
  return geteuid() != 0 || stat(folder.c_str(), &info) != 0 || info.st_uid == 0;
}

// File times move in ticks, of up to 2 s on FAT. A write in the tick of the last change would leave
// the stamp as it is, so wait for that tick to end before reading.
void AwaitNextTick(absl::Time changed) {
  constexpr int64_t kCoarseNanoseconds = 10'000'000;
  const bool coarse = absl::ToTimespec(changed).tv_nsec % kCoarseNanoseconds == 0;
  const absl::Duration tick = coarse ? absl::Seconds(2) : absl::Milliseconds(12);
  absl::SleepFor(std::min(changed + tick - absl::Now(), tick));
}

absl::StatusOr<std::string> DigestOfOpenFile(int fd) {
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  std::vector<char> block(size_t{1} << 20);
  for (off_t offset = 0;;) {
    const ssize_t size = pread(fd, block.data(), block.size(), offset);
    if (size < 0) return absl::ErrnoToStatus(errno, "cannot read the file");
    if (size == 0) break;
    XXH3_128bits_update(&state, block.data(), size);
    offset += size;
  }
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return absl::StrFormat("%016x%016x", hash.high64, hash.low64);
}

}  // namespace

FileStamp FileStamp::Of(const std::filesystem::path& path) {
  struct stat info{};
  return stat(path.c_str(), &info) == 0 ? StampOf(info) : FileStamp();
}

FileStamp FileStamp::OfOpenFile(int fd) {
  struct stat info{};
  return fstat(fd, &info) == 0 ? StampOf(info) : FileStamp();
}

std::string FileStamp::ToString() const {
  return absl::StrCat(device, ":", inode, ":", size, ":", absl::ToUnixNanos(modified), ":",
                      absl::ToUnixNanos(changed));
}

std::filesystem::path DigestEntry(const std::filesystem::path& path,
                                  const std::filesystem::path& cache) {
  return cache / Sha256(path.string()).substr(0, kDigestSize);
}

absl::StatusOr<std::string> CachedDigest(const std::filesystem::path& path, int fd,
                                         const std::filesystem::path& cache) {
  const FileStamp stamp = FileStamp::OfOpenFile(fd);
  // It holds the digest and then the stamp, so that a torn entry does not match.
  const std::filesystem::path entry = DigestEntry(path, cache);
  const std::string tail = absl::StrCat(" ", stamp.ToString(), "\n");
  if (const std::string known = cache.empty() ? "" : ReadSmallFile(entry);
      known.size() == kDigestSize + tail.size() && known.ends_with(tail))
    return known.substr(0, kDigestSize);
  AwaitNextTick(stamp.changed);
  ASSIGN_OR_RETURN(std::string digest, DigestOfOpenFile(fd));
  if (!cache.empty() && FileStamp::OfOpenFile(fd) == stamp && IsOurs(cache.parent_path()) &&
      MakeFolder(cache).ok())
    std::ofstream(entry) << digest << tail;
  return digest;
}

}  // namespace drover
