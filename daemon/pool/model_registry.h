#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/supervisor/model_assignment.h"
#include "lib/process/mutex.h"

namespace drover {

// The one owner of each model's settings, file and description. The config feeds it settings, the
// store feeds it files, and workers feed it descriptions. All others hold pointers to its values,
// which never change in place.
//
// A reload that needs a model to be loaded again does not replace it at once. The model gets a
// `next` version, and the `current` one serves until that has its file and the earlier requests
// have ended.
//
// Used on the host's thread, except for the two methods that say otherwise.
class ModelRegistry {
 public:
  struct Version {
    ModelSettingsPtr settings;
    std::optional<ModelFile> file;
  };
  struct Model {
    // Only its earlier requests still keep `next` from taking over. New ones wait for that.
    bool ReadyToChange() const { return next && next->file; }

    Version current;
    std::optional<Version> next;
    absl::Status file_problem;   // Why the store has no file for `current`.
    DescriptionPtr description;  // Null until `current` has been loaded once.
    bool pinned = true;
    bool retired = false;  // It is no longer in the config, and goes with its last request.
  };

  // From any thread: the models in the latest config, in its order.
  std::vector<ModelSettingsPtr> Configured() const;
  // From any thread: the name of the model that a request means. It may give a name or a source, in
  // any letter case, or nothing if there is only one model.
  absl::StatusOr<std::string> Resolve(std::string_view wanted) const;

  const std::map<std::string, Model>& all() const { return models_; }
  // Null if there is no such model, or it is retired.
  const Model* Find(const std::string& name) const;
  // The model must be there, though it may be retired.
  const Model& Get(const std::string& name) const { return models_.at(name); }
  std::vector<ModelAssignment> AssignmentsFor(const std::string& device) const;

  void Reconfigure(const std::vector<ModelSettings>& models);
  // Where the store put a source, or why it could not.
  void SetFile(const std::string& source, const absl::StatusOr<ModelFile>& file);
  void SetDescription(const std::string& name, const DescriptionPtr& description);
  void SetPinned(const std::string& name, bool pinned) { models_.at(name).pinned = pinned; }
  // Makes `next` current, if the model is ReadyToChange().
  void CompleteChange(const std::string& name);
  void Erase(const std::string& name) { models_.erase(name); }

 private:
  std::map<std::string, Model> models_;
  mutable Mutex mutex_;
  std::vector<ModelSettingsPtr> configured_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace drover
