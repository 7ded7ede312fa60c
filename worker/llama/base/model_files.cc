#include "worker/llama/base/model_files.h"

#include <fcntl.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "lib/errors/macros.h"
#include "worker/llama/base/gguf_file.h"

namespace drover {
namespace {

// An incomplete file that has changed this recently is taken for a copy in progress. The daemon's
// `load_timeout` limits the wait.
constexpr absl::Duration kCopyPause = absl::Seconds(2);

absl::Status AwaitWholeFile(const std::filesystem::path& path) {
  while (true) {
    absl::Status status = CheckGgufFile(path);
    if (status.ok() || absl::AbsDuration(absl::Now() - FileStamp::Of(path).changed) > kCopyPause)
      return status;
    absl::SleepFor(absl::Milliseconds(100));
  }
}

}  // namespace

absl::StatusOr<ModelFiles> ModelFiles::Open(const std::filesystem::path& path,
                                            const std::string& mmproj,
                                            const std::filesystem::path& digests) {
  ModelFiles all;
  for (const std::filesystem::path& part : PartsOfModel(path))
    RETURN_IF_ERROR(all.Add(part, digests));
  ASSIGN_OR_RETURN(all.projector_, FindProjector(path, mmproj));
  if (all.projector_) RETURN_IF_ERROR(all.Add(all.projector_->path, digests));
  return all;
}

absl::Status ModelFiles::Add(const std::filesystem::path& path,
                             const std::filesystem::path& digests) {
  RETURN_IF_ERROR(AwaitWholeFile(path));
  File& file = files_.emplace_back(File{path, Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC))});
  file.stamp = FileStamp::OfOpenFile(file.fd.get());
  ASSIGN_OR_RETURN(file.digest, CachedDigest(path, file.fd.get(), digests));
  return absl::OkStatus();
}

std::string ModelFiles::Fingerprint() const {
  std::string all;
  for (const File& file : files_) all += file.digest;
  return all;
}

bool ModelFiles::AreInPlace() const {
  return std::ranges::all_of(
      files_, [](const File& file) { return FileStamp::Of(file.path) == file.stamp; });
}

absl::Status ModelFiles::CheckUnchanged(bool was_read) {
  for (File& file : files_) {
    // The kernel moves a file's times before it changes the data, so no write is seen too late.
    const FileStamp now = FileStamp::OfOpenFile(file.fd.get());
    if (now == file.stamp) continue;
    // It may be a harmless rename, chmod or touch, which the digest tells from a `cp -p`. But a
    // write during a step spoils that step, even if the bytes end up the same.
    if (now.size != file.stamp.size || (was_read && now.modified != file.stamp.modified) ||
        CachedDigest(file.path, file.fd.get(), /*cache=*/{}).value_or("") != file.digest) {
      return absl::DataLossError(absl::StrCat(
          file.path.string(),
          " was overwritten or touched while it was in use, so the worker restarts; to "
          "avoid that, rename a new file over the old one"));
    }
    file.stamp = now;
  }
  return absl::OkStatus();
}

}  // namespace drover
