#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/pool/model_directory.h"
#include "lib/process/mutex.h"

namespace drover {

// Owns each model's settings (from the config), file (from the store) and description (from a
// worker). Other classes hold shared pointers to settings and descriptions, which are replaced but
// never modified in place.
//
// Besides the configured models, it serves each model in the store whose file none of them has.
//
// When a reload finds new settings or a new file for a model, the model is not replaced at once. It
// gets a `next` version, and the `current` version keeps serving until `next` has its file and the
// earlier requests have ended.
//
// A `source` argument is a ModelSettings::source_key().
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
    const Version& latest() const { return next ? *next : current; }
    // `description`, or until there is one, what the file's header tells. May be null.
    DescriptionPtr KnownDescription() const;

    Version current;
    std::optional<Version> next;
    absl::Status file_problem;   // Why the store has no file for `current`.
    absl::Status next_problem;   // The same for `next`.
    DescriptionPtr description;  // Null until `current` has been loaded once.
    uint64_t changes = 0;        // How often `current` has been replaced.
    bool retired = false;        // No longer served. Erased when its last request ends.
    std::string stamp;           // For a stored model: StoredFile::stamp of the latest version.
    std::optional<absl::Time> last_used;
  };

  // The models in the latest config, in its order. Safe on any thread.
  std::vector<ModelSettingsPtr> Configured() const;
  // Never null. Safe on any thread.
  std::shared_ptr<const ModelDirectory> Directory() const;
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

  void Reconfigure(const Settings& all);
  // Replaces the list of the store's models.
  void SetStored(std::vector<StoredFile> stored);
  // Takes up the file that a reload has found for a source, if it is not the one in use. Without
  // `file`, waits for SetFile() to tell.
  void RenewFile(const std::string& source, const std::optional<ModelFile>& file);
  // Records the store's result for a model source, in the versions that have no file yet.
  void SetFile(const std::string& source, const absl::StatusOr<ModelFile>& file);
  void SetDescription(const std::string& name, const DescriptionPtr& description);
  void OnUsed(const std::string& name, absl::Time time) { models_.at(name).last_used = time; }
  void SetPinned(const std::string& name, bool pinned);
  // Makes `next` current, if the model is ReadyToChange().
  void CompleteChange(const std::string& name);
  void Erase(const std::string& name);

 private:
  // Brings the stored models and the directory up to date with the configured models.
  void ReconcileStoredModels();
  void ServeStoredModel(const StoredFile& stored, const StoredNames& names);
  void PublishDirectory();

  std::map<std::string, Model> models_;
  std::vector<ModelSettingsPtr> configured_;
  ModelSettings stored_settings_;
  std::vector<StoredFile> stored_;
  std::map<std::string, StoredNames> stored_names_;  // By real path.
  mutable Mutex mutex_;
  std::shared_ptr<const ModelDirectory> directory_ ABSL_GUARDED_BY(mutex_) =
      std::make_shared<ModelDirectory>();
  std::vector<std::string> awaited_ ABSL_GUARDED_BY(mutex_);
  std::set<std::string> on_demand_ ABSL_GUARDED_BY(mutex_);
};

// The error for a model that a reload has removed since its name was resolved.
absl::Status JustRemoved(const std::string& model);

}  // namespace drover
