#pragma once

#include <filesystem>
#include <optional>

#include "absl/status/statusor.h"
#include "config/reference.h"
#include "daemon/store/hub.h"
#include "lib/download/control.h"

namespace drover {

// What a model takes when it is loaded.
struct Footprint {
  uint64_t weight_bytes = 0;
  uint64_t token_bytes = 0;  // Of cache.
  uint64_t trained_context = 0;
};

// Turns model references into GGUF files, downloading and importing as needed. docs/models.md has
// the layout. A model's folder appears whole or not at all. Safe on any thread, and beside other
// daemons with the same store.
class Store {
 public:
  Store(std::filesystem::path root, std::filesystem::path worker_program, Hub hub);

  // Blocks. Uses the network only for a model that the store lacks.
  absl::StatusOr<std::filesystem::path> Resolve(const ModelReference& reference,
                                                const FetchControl& control,
                                                Footprint* footprint = nullptr) const;
  // Deletes a hub model's quantization, or with none named all of it, unless one of `in_use` is
  // among that. Returns the bytes that are freed.
  absl::StatusOr<uint64_t> Remove(const ModelReference& reference,
                                  const std::vector<ModelReference>& in_use) const;

  // Whether Resolve() would take long.
  bool NeedsFetch(const ModelReference& reference) const;

 private:
  std::filesystem::path HomeOf(const ModelReference& reference) const;
  std::optional<std::filesystem::path> Find(const ModelReference& reference) const;
  // Both return the quantization that they chose.
  absl::StatusOr<std::string> ImportFolder(const ModelReference& reference,
                                           const FetchControl& control) const;
  absl::StatusOr<std::string> FetchFromHub(const ModelReference& reference,
                                           const FetchControl& control) const;
  absl::Status Import(const std::filesystem::path& source, const std::string& name,
                      const std::string& quant, const std::filesystem::path& home,
                      const FetchControl& control) const;
  // Returns the last line that it printed.
  absl::StatusOr<std::string> RunWorker(std::vector<std::string> arguments, const std::string& step,
                                        const FetchControl& control) const;

  std::filesystem::path root_;
  std::filesystem::path worker_program_;
  Hub hub_;
};

}  // namespace drover
