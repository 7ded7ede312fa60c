#pragma once

#include <filesystem>
#include <string>

#include "config/reference.h"
#include "daemon/store/selection.h"

namespace drover {

// Downloads and imports one model into its StagingOf() folder, for the caller to publish. The
// caller must hold the lock of `home`. Every call blocks. The references must outlive this object.
class Fetcher {
 public:
  Fetcher(const std::filesystem::path& worker_program, const Hub& hub, std::filesystem::path home,
          const FetchControl& control)
      : worker_program_(worker_program), hub_(hub), home_(std::move(home)), control_(control) {}

  // Both return the model's folder. They stage nothing if that has a model already, unless
  // `replace` is set.
  absl::StatusOr<std::filesystem::path> FromFolder(const ModelReference& reference) const;
  absl::StatusOr<std::filesystem::path> FromHub(const HubSnapshot& snapshot,
                                                const Selection& selection,
                                                const std::string& revision, bool replace) const;

  // Checks that safetensors can be imported, and returns the quantization that they would get.
  absl::StatusOr<std::string> PlanImport(const std::filesystem::path& source,
                                         const std::string& quant) const;

 private:
  absl::StatusOr<std::filesystem::path> ImportFromHub(const HubSnapshot& snapshot,
                                                      const Selection& selection,
                                                      const std::string& revision,
                                                      bool replace) const;
  absl::Status Import(const std::filesystem::path& source, const std::string& name,
                      const std::filesystem::path& folder) const;

  const std::filesystem::path& worker_program_;
  const Hub& hub_;
  std::filesystem::path home_;
  const FetchControl& control_;
};

}  // namespace drover
