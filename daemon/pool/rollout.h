#pragma once

#include <map>
#include <optional>
#include <set>

#include "daemon/pool/status.h"

namespace drover {

// The file of each model source, or nothing if the store has yet to provide it.
using SourceFiles = std::map<std::string, std::optional<ModelFile>>;

// Follows a reload until each model works with the new settings, or one fails, and keeps what is
// needed to go back. Models and devices that were already failing are not its concern. Used on the
// host's thread only.
class Rollout {
 public:
  // Call before the new settings are applied. The references must outlive this object.
  Rollout(const ModelRegistry& models, DeviceSet& devices, const std::vector<ModelStatus>& before);

  // Call after settings have been applied. Starts to follow all of their models.
  void Watch();
  // Returns nothing while a model is still on its way. Returns each model's failure once.
  std::optional<absl::Status> Check();
  void Annotate(ModelStatus& model) const;
  // If the settings remove a working model, and add one that has yet to be downloaded, returns the
  // downloads to finish before they are applied.
  std::vector<std::string> SourcesToAwait(const Settings& settings, const SourceFiles& files) const;
  // Call before going back. A file that was replaced at its own path cannot be restored. Returns
  // the models that have such a file.
  std::vector<std::string> GiveUpReplacedFiles();

  // Whether the earlier settings worked: for some model, or by having none.
  bool can_go_back() const { return !working_.empty() || failing_.empty(); }
  const SourceFiles& old_files() const { return old_files_; }
  const Contexts& old_contexts() const { return old_contexts_; }

 private:
  // Returns true if the model has arrived.
  absl::StatusOr<bool> CheckModel(const ModelRegistry::Model& model) const;

  const ModelRegistry& models_;
  DeviceSet& devices_;
  Contexts old_contexts_;
  SourceFiles old_files_;
  std::set<std::string> working_;         // Before the reload: the models in service,
  std::set<std::string> failing_;         // the other models,
  std::set<std::string> broken_devices_;  // and the devices that were out of service.
  std::set<std::string> failing_sources_;
  std::set<std::string> watched_;
  std::map<std::string, uint64_t> last_crashes_;  // By device, at the time of Watch().
};

}  // namespace drover
