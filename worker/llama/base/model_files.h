#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/download/digest.h"
#include "lib/process/fd.h"
#include "worker/llama/base/projector_file.h"

namespace drover {

// The open files of a loaded model. The weights are memory-mapped, so a write into a file changes
// the model in place. This class notices that, before a result is sent.
class ModelFiles {
 public:
  // `path` is the model's only file or its first part. Waits for a copy that is still being written
  // there. `mmproj` is as for FindProjector(), and `digests` as for CachedDigest().
  static absl::StatusOr<ModelFiles> Open(const std::filesystem::path& path,
                                         const std::string& mmproj,
                                         const std::filesystem::path& digests);

  const std::optional<ProjectorFile>& projector() const { return projector_; }

  // Identifies the contents, whatever the files' names and times.
  std::string Fingerprint() const;
  // Whether each path still leads to the file that was opened, unchanged.
  bool AreInPlace() const;
  // Fails if the contents may have changed. Usually costs one fstat() for each file.
  // `was_read` says that the weights have been used since the last call.
  absl::Status CheckUnchanged(bool was_read);

 private:
  struct File {
    std::filesystem::path path;
    Fd fd;
    FileStamp stamp;
    std::string digest;
  };

  absl::Status Add(const std::filesystem::path& path, const std::filesystem::path& digests);

  std::vector<File> files_;
  std::optional<ProjectorFile> projector_;
};

}  // namespace drover
