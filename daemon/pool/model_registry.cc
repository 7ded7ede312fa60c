#include "daemon/pool/model_registry.h"

#include <algorithm>

#include "config/reference.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover {
namespace {

std::string RealPathOf(const ModelRegistry::Version& version) {
  return version.file ? version.file->real_path : "";
}

}  // namespace

DescriptionPtr ModelRegistry::Model::KnownDescription() const {
  if (description || !current.file || !current.file->preview) return description;
  if (current.settings->pooling.empty()) return current.file->preview;
  const auto pooled = std::make_shared<wire::ModelDescription>(*current.file->preview);
  pooled->set_output(wire::OUTPUT_EMBEDDING);
  pooled->clear_labels();
  return pooled;
}

std::shared_ptr<const ModelDirectory> ModelRegistry::Directory() const {
  const MutexLock lock(mutex_);
  return directory_;
}

std::vector<ModelSettingsPtr> ModelRegistry::Configured() const {
  const std::shared_ptr<const ModelDirectory> directory = Directory();
  std::vector<ModelSettingsPtr> configured;
  for (const ModelDirectory::Entry& entry : directory->served) {
    if (entry.settings->configured) configured.push_back(entry.settings);
  }
  return configured;
}

std::vector<std::string> ModelRegistry::Awaited() const {
  const MutexLock lock(mutex_);
  return awaited_;
}

void ModelRegistry::SetAwaited(std::vector<std::string> sources) {
  const MutexLock lock(mutex_);
  awaited_ = std::move(sources);
}

bool ModelRegistry::IsOnDemand(const std::string& name) const {
  const MutexLock lock(mutex_);
  return on_demand_.contains(name);
}

void ModelRegistry::SetPinned(const std::string& name, bool pinned) {
  const MutexLock lock(mutex_);
  on_demand_.erase(name);
  if (!pinned) on_demand_.insert(name);
}

void ModelRegistry::Erase(const std::string& name) {
  models_.erase(name);
  const MutexLock lock(mutex_);
  on_demand_.erase(name);
}

const ModelRegistry::Model* ModelRegistry::Find(const std::string& name) const {
  const auto found = models_.find(name);
  return found == models_.end() || found->second.retired ? nullptr : &found->second;
}

std::vector<ModelAssignment> ModelRegistry::AssignmentsFor(const std::string& device) const {
  std::vector<ModelAssignment> assignments;
  const auto add = [&](const Model& model) {
    if (std::ranges::count(model.current.settings->devices, device) == 0) return;
    assignments.push_back({model.current.settings, model.current.file, !model.file_problem.ok(),
                           !IsOnDemand(model.current.settings->name), model.changes});
  };
  // In the config's order, which is also the order in which they get memory.
  const std::shared_ptr<const ModelDirectory> directory = Directory();
  for (const ModelDirectory::Entry& entry : directory->served) add(Get(entry.settings->name));
  for (const auto& [name, model] : models_) {
    if (model.retired) add(model);
  }
  return assignments;
}

void ModelRegistry::Reconfigure(const Settings& all) {
  configured_.clear();
  for (const ModelSettings& wanted : all.models) {
    const ModelSettingsPtr& settings =
        configured_.emplace_back(std::make_shared<ModelSettings>(wanted));
    Model& model = models_[wanted.name];
    model.stamp.clear();
    model.next_problem = absl::OkStatus();
    const ModelSettingsPtr latest = model.latest().settings;
    // Unless `on_demand` has changed, keep what `drover load` or `drover unload` has set.
    if (!latest || latest->on_demand != wanted.on_demand) SetPinned(wanted.name, !wanted.on_demand);
    // A version without a file has served nothing, so nothing has to finish before it is replaced.
    if (!model.current.file || SameLoadSettings(*model.current.settings, wanted)) {
      if (latest && latest->source_key() != wanted.source_key())
        model.file_problem = absl::OkStatus();
      model.current.settings = settings;
      model.next.reset();
    } else if (model.next && model.next->settings->source_key() == wanted.source_key()) {
      model.next->settings = settings;
    } else {
      const bool same_file = wanted.source_key() == model.current.settings->source_key();
      model.next = Version{settings, same_file ? model.current.file : std::nullopt};
    }
  }
  stored_settings_ = all.stored_models;
  ReconcileStoredModels();
}

void ModelRegistry::SetStored(std::vector<StoredFile> stored) {
  stored_ = std::move(stored);
  ReconcileStoredModels();
}

void ModelRegistry::ReconcileStoredModels() {
  for (auto& [name, model] : models_) model.retired = true;
  std::vector<ConfiguredFile> configured;
  for (const ModelSettingsPtr& settings : configured_) {
    Model& model = models_.at(settings->name);
    model.retired = false;
    configured.push_back({settings, RealPathOf(model.latest())});
  }
  const std::vector<StoredNames> names = NameStored(stored_, configured);
  stored_names_.clear();
  for (size_t i = 0; i < names.size(); ++i) {
    stored_names_[stored_[i].real_path] = names[i];
    if (names[i].configured.empty() && !names[i].names.empty() && !stored_settings_.devices.empty())
      ServeStoredModel(stored_[i], names[i]);
  }
  PublishDirectory();
}

void ModelRegistry::ServeStoredModel(const StoredFile& stored, const StoredNames& names) {
  const auto settings = std::make_shared<ModelSettings>(stored_settings_);
  settings->name = names.names[0];
  settings->aliases.assign(names.names.begin() + 1, names.names.end());
  settings->source = stored.source;
  Model& model = models_[settings->name];
  model.retired = false;
  const ModelSettingsPtr latest = model.latest().settings;
  if (!latest || latest->configured) SetPinned(settings->name, false);
  if (latest && model.stamp == stored.stamp && SameLoadSettings(*latest, *settings)) {
    (model.next ? *model.next : model.current).settings = settings;
    return;
  }
  Version version{settings};
  if (stored.file && stored.file->ok()) version.file = **stored.file;
  model.stamp = version.file ? stored.stamp : "";
  if (model.current.file) {
    model.next = std::move(version);
  } else {
    model.current = std::move(version);
    model.file_problem = stored.file ? stored.file->status() : absl::OkStatus();
  }
}

void ModelRegistry::PublishDirectory() {
  const auto directory = std::make_shared<ModelDirectory>(ModelDirectory{.stored = stored_names_});
  const auto add = [&](const Model& model) {
    const ModelSettingsPtr& settings = model.latest().settings;
    ModelDirectory::Entry& entry =
        directory->served.emplace_back(settings, model.KnownDescription(), !model.file_problem.ok(),
                                       RealPathOf(model.latest()), settings->aliases);
    entry.aliases.push_back(settings->source);
    if (IsHubReference(settings->source))
      entry.aliases.push_back(
          ParseHubReference(settings->source).value_or(ModelReference()).ToString());
    if (!settings->configured || stored_settings_.devices.empty()) return;
    for (const auto& [real_path, stored] : stored_names_) {
      if (stored.configured == settings->name)
        entry.aliases.insert(entry.aliases.end(), stored.names.begin(), stored.names.end());
    }
  };
  for (const ModelSettingsPtr& settings : configured_) add(Get(settings->name));
  for (const auto& [name, model] : models_) {
    if (!model.retired && !model.latest().settings->configured) add(model);
  }
  const MutexLock lock(mutex_);
  directory_ = directory;
}

void ModelRegistry::RenewFile(const std::string& source, const std::optional<ModelFile>& file) {
  for (auto& [name, model] : models_) {
    const ModelSettingsPtr latest = model.latest().settings;
    if (!model.retired && model.current.file && latest->source_key() == source)
      model.next = Version{latest};
  }
  if (file) SetFile(source, *file);
}

void ModelRegistry::SetFile(const std::string& source, const absl::StatusOr<ModelFile>& file) {
  for (auto& [name, model] : models_) {
    Version& version = model.next ? *model.next : model.current;
    if (version.file || version.settings->source_key() != source) continue;
    (model.next ? model.next_problem : model.file_problem) = file.status();
    if (!file.ok()) continue;
    version.file = *file;
    if (model.next && model.current.file && model.current.file->SameAs(*file) &&
        SameLoadSettings(*model.current.settings, *model.next->settings)) {
      model.current.file = *file;  // SetDescription() may have changed only the digest.
      model.next.reset();
    }
  }
  ReconcileStoredModels();
}

void ModelRegistry::SetDescription(const std::string& name, const DescriptionPtr& description) {
  Model& model = models_.at(name);
  // A restarted worker loads whatever is at the path by then, and a reload must compare with that.
  // A vendor's model has no digest.
  if (model.current.file && !model.current.file->footprint.digest().empty())
    model.current.file->footprint.set_digest(description->fingerprint());
  // Keep the same object while the model is the same: FormatCache compares the pointers.
  DescriptionPtr& known = model.description;
  if (!known || !SameModel(*known, *description)) known = description;
  PublishDirectory();
}

void ModelRegistry::CompleteChange(const std::string& name) {
  Model& model = models_.at(name);
  if (!model.next || !model.next->file) return;
  model.current = *std::move(model.next);
  model.next.reset();
  model.file_problem = absl::OkStatus();
  model.description.reset();
  ++model.changes;
  PublishDirectory();
}

absl::Status JustRemoved(const std::string& model) {
  return Failure(Reason::kModelNotFound, "model ", Quoted(model), " has just been removed");
}

}  // namespace drover
