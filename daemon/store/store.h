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
  // While any copy of this exists, Remove() refuses to delete the model, in any process. Null for a
  // file that Remove() could not delete anyway.
  std::shared_ptr<const void> lease;
};

// Turns model references into GGUF files, downloading and importing as needed. docs/models.md has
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
  // Deletes one quantization of a hub model, or all of them if none is named, and returns the bytes
  // freed. Refuses a model that is in `configured`, or that is still leased after a wait of up to 3
  // s for it to be unloaded.
  absl::StatusOr<uint64_t> Remove(const ModelReference& reference,
                                  const std::vector<ModelReference>& configured) const;

  // Whether Resolve() would have to download or import the model.
  bool NeedsFetch(const ModelReference& reference) const;

 private:
  std::filesystem::path HomeOf(const ModelReference& reference) const;
  std::optional<std::filesystem::path> Find(const ModelReference& reference) const;
  absl::StatusOr<StoredModel> Inspect(const std::filesystem::path& file, bool check_loadable,
                                      const FetchControl& control) const;
  // Both return the quantization that they chose.
  absl::StatusOr<std::string> ImportFolder(const ModelReference& reference,
                                           const FetchControl& control) const;
  absl::StatusOr<std::string> FetchFromHub(const ModelReference& reference,
                                           const FetchControl& control) const;
  absl::Status Import(const std::filesystem::path& source, const std::string& name,
                      const std::string& quant, const std::filesystem::path& home,
                      const FetchControl& control) const;
  absl::Status FetchIfMissing(const ModelReference& reference, const FetchControl& control) const;
  absl::StatusOr<std::string> PlanImport(const std::filesystem::path& folder,
                                         const std::string& quant,
                                         const FetchControl& control) const;

  std::filesystem::path root_;
  std::filesystem::path worker_program_;
  Hub hub_;
};

}  // namespace drover
