#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "config/reference.h"
#include "daemon/store/hub.h"
#include "drover/wire/v1/one_off.pb.h"
#include "lib/download/control.h"
#include "proto/wire.h"

namespace drover {

// A GGUF file that a worker has checked.
struct StoredModel {
  std::filesystem::path path;
  wire::Footprint footprint;
  std::filesystem::path digest_folder;  // Where a worker may cache the file's digest.
  // While any copy of this exists, RemoveModels() refuses to delete the model, in any process. Null
  // for a file that it could not delete anyway.
  std::shared_ptr<const void> lease;
  std::shared_ptr<const wire::ModelDescription> preview;  // From its header. May be null.
};

// Turns model references into GGUF files, downloading and importing as needed. docs/store.md has
// the layout. A model's folder appears atomically. Safe on any thread, and when several daemons
// share the store. It never parses a model file itself, since a bad file could crash the daemon:
// short-lived worker processes check and import the files.
class Store {
 public:
  Store(std::filesystem::path root, std::filesystem::path worker_program, Hub hub);

  // Blocks. Uses the network only for a model that the store lacks.
  absl::StatusOr<StoredModel> Resolve(const ModelReference& reference,
                                      const FetchControl& control) const;
  // Checks all that can be known without a download or an import. Returns
  // nothing if the model may need one of those. Blocks.
  absl::StatusOr<std::optional<StoredModel>> Preview(const ModelReference& reference,
                                                     const FetchControl& control) const;
  // Reads only the header of a file, so the result has neither a digest nor a lease. Blocks.
  absl::StatusOr<StoredModel> ReadHeader(const std::filesystem::path& file,
                                         const FetchControl& control) const;

  // Gets the file that an update would replace, and the new version, which is ready. An error keeps
  // the old one. It may block.
  using Approval =
      std::function<absl::Status(const std::filesystem::path& old_file, const StoredModel& next)>;
  // If the store has this hub model, and its files have changed on the hub, replaces it and returns
  // the new version. That has the same path, unless the number of its parts has changed. If the hub
  // cannot tell, the model stays as it is. Blocks.
  absl::StatusOr<std::optional<StoredModel>> Update(const ModelReference& reference,
                                                    const FetchControl& control,
                                                    const Approval& approve) const;

  // Whether Resolve() would have to download or import the model.
  bool NeedsFetch(const ModelReference& reference) const;
  const std::filesystem::path& root() const { return root_; }

 private:
  absl::StatusOr<StoredModel> Inspect(const std::filesystem::path& file, const std::string& mmproj,
                                      bool check_loadable, const FetchControl& control) const;
  absl::StatusOr<StoredModel> RunInspection(wire::OneOffCommand command,
                                            const std::filesystem::path& file,
                                            const FetchControl& control) const;
  absl::Status FetchIfMissing(const ModelReference& reference, const FetchControl& control) const;
  // Puts what has been staged for the folder of `old_file` in its place.
  absl::StatusOr<StoredModel> Replace(const std::filesystem::path& old_file,
                                      const FetchControl& control, const Approval& approve) const;
  // Returns the model's folder. The caller holds the lock of `home`.
  absl::StatusOr<std::filesystem::path> Stage(const ModelReference& reference,
                                              const std::filesystem::path& home,
                                              const FetchControl& control) const;

  std::filesystem::path root_;
  std::filesystem::path worker_program_;
  Hub hub_;
};

}  // namespace drover
