// Identifies files by their contents, without reading an unchanged file twice.
#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace drover {

// What stat() says about a file. A user can set its size and `modified`, but not `changed`, so two
// equal stamps mean equal contents. The reverse does not hold.
struct FileStamp {
  // All zero if there is no such file.
  static FileStamp Of(const std::filesystem::path& path);
  static FileStamp OfOpenFile(int fd);

  std::string ToString() const;
  bool operator==(const FileStamp&) const = default;

  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t size = 0;
  absl::Time modified;
  absl::Time changed;  // Also moves with a rename, a link or a change of permissions.
};

// The XXH3-128 digest, in hex, of `path`, which is open as `fd`. It is remembered in the folder
// `cache`, if that is set, for as long as the file keeps its stamp. A cache that cannot be written
// only costs time.
absl::StatusOr<std::string> CachedDigest(const std::filesystem::path& path, int fd,
                                         const std::filesystem::path& cache);

// The file in `cache` that remembers the digest of `path`.
std::filesystem::path DigestEntry(const std::filesystem::path& path,
                                  const std::filesystem::path& cache);

// The digest cache of the store at `root`.
inline std::filesystem::path DigestFolder(const std::filesystem::path& root) {
  return root / "digests";
}

}  // namespace drover
