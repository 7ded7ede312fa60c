#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/supervisor/model_assignment.h"
#include "lib/process/mutex.h"

namespace drover {

// Owns each model's settings (from the config), file (from the store) and description (from a
// worker). Other classes hold shared pointers to settings and descriptions, which are replaced but
// never modified in place.
//
// When a reload finds new settings or a new file for a model, the model is not replaced at once. It
// gets a `next` version, and the `current` version keeps serving until `next` has its file and the
// earlier requests have ended.
//
// Used on the host's thread only, except where a method says otherwise.
class ModelRegistry {
 public:
  struct Version {
    ModelSettingsPtr settings;
    std::optional<ModelFile> file;
  };
  struct Model {
    // Whether `next` can take over as soon as the earlier requests have ended. New requests are
    // deferred until then.
    bool ReadyToChange() const { return next && next->file; }

    Version current;
    std::optional<Version> next;
    absl::Status file_problem;   // Why the store has no file for `current`.
    absl::Status next_problem;   // The same for `next`.
    DescriptionPtr description;  // Null until `current` has been loaded once.
    uint64_t changes = 0;        // How often `current` has been replaced.
    bool retired = false;        // Removed from the config. Erased when its last request ends.
  };

  // The models in the latest config, in its order. Safe on any thread.
  std::vector<ModelSettingsPtr> Configured() const;
  // Returns the name of the model that a request asks for. `wanted` is a name or a source, in any
  // letter case and with or without Ollama's ":latest", or is empty if there is only one model.
  // Safe on any thread.
  absl::StatusOr<std::string> Resolve(std::string_view wanted) const;
  // Whether the model exists, and is not pinned. Safe on any thread.
  bool IsOnDemand(const std::string& name) const;
  // The sources that a reload needs before it changes the models. Safe on any thread.
  std::vector<std::string> Awaited() const;
  void SetAwaited(std::vector<std::string> sources);

  const std::map<std::string, Model>& all() const { return models_; }
  // Null if there is no such model, or it is retired.
  const Model* Find(const std::string& name) const;
  // The model must exist, but may be retired.
  const Model& Get(const std::string& name) const { return models_.at(name); }
  std::vector<ModelAssignment> AssignmentsFor(const std::string& device) const;

  void Reconfigure(const std::vector<ModelSettings>& models);
  // Takes up the file that a reload has found for a source, if it is not the one in use. Without
  // `file`, waits for SetFile() to tell.
  void RenewFile(const std::string& source, const std::optional<ModelFile>& file);
  // Records the store's result for a model source, in the versions that have no file yet.
  void SetFile(const std::string& source, const absl::StatusOr<ModelFile>& file);
  void SetDescription(const std::string& name, const DescriptionPtr& description);
  void SetPinned(const std::string& name, bool pinned);
  // Makes `next` current, if the model is ReadyToChange().
  void CompleteChange(const std::string& name);
  void Erase(const std::string& name);

 private:
  std::map<std::string, Model> models_;
  mutable Mutex mutex_;
  std::vector<ModelSettingsPtr> configured_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::string> awaited_ ABSL_GUARDED_BY(mutex_);
  std::set<std::string> on_demand_ ABSL_GUARDED_BY(mutex_);
};

// The error for a model that a reload has removed since its name was resolved.
absl::Status JustRemoved(const std::string& model);

}  // namespace drover
