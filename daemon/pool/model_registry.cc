#include "daemon/pool/model_registry.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover {

std::vector<ModelSettingsPtr> ModelRegistry::Configured() const {
  const MutexLock lock(mutex_);
  return configured_;
}

std::vector<std::string> ModelRegistry::Awaited() const {
  const MutexLock lock(mutex_);
  return awaited_;
}

void ModelRegistry::SetAwaited(std::vector<std::string> sources) {
  const MutexLock lock(mutex_);
  awaited_ = std::move(sources);
}

absl::StatusOr<std::string> ModelRegistry::Resolve(std::string_view wanted) const {
  const std::vector<ModelSettingsPtr> models = Configured();
  if (wanted.empty() && models.size() == 1) return models[0]->name;
  constexpr std::string_view kLatest = ":latest";
  const size_t tag = absl::EndsWithIgnoreCase(wanted, kLatest) ? kLatest.size() : 0;
  for (const std::string_view name : {wanted, wanted.substr(0, wanted.size() - tag)}) {
    for (const auto field : {&ModelSettings::name, &ModelSettings::source}) {
      for (const ModelSettingsPtr& model : models) {
        if (!name.empty() && absl::EqualsIgnoreCase((*model).*field, name)) return model->name;
      }
    }
  }
  const std::string names = absl::StrJoin(
      models, ", ", [](std::string* out, const ModelSettingsPtr& model) { *out += model->name; });
  return WithParam(wanted.empty() ? Failure(Reason::kInvalidArgument,
                                            "the request must name a model: one of ", names)
                                  : Failure(Reason::kModelNotFound, "there is no model named ",
                                            Quoted(wanted), "; the models are ", names),
                   "model");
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
  for (const ModelSettingsPtr& settings : Configured()) add(Get(settings->name));
  for (const auto& [name, model] : models_) {
    if (model.retired) add(model);
  }
  return assignments;
}

void ModelRegistry::Reconfigure(const std::vector<ModelSettings>& models) {
  for (auto& [name, model] : models_) model.retired = true;
  std::vector<ModelSettingsPtr> configured;
  for (const ModelSettings& wanted : models) {
    const ModelSettingsPtr& settings =
        configured.emplace_back(std::make_shared<ModelSettings>(wanted));
    Model& model = models_[wanted.name];
    model.retired = false;
    model.next_problem = absl::OkStatus();
    const ModelSettingsPtr latest = model.next ? model.next->settings : model.current.settings;
    // Unless `on_demand` has changed, keep what `drover load` or `drover unload` has set.
    if (!latest || latest->on_demand != wanted.on_demand) SetPinned(wanted.name, !wanted.on_demand);
    // A version without a file has served nothing, so nothing has to finish before it is replaced.
    if (!model.current.file || SameLoadSettings(*model.current.settings, wanted)) {
      if (latest && latest->source != wanted.source) model.file_problem = absl::OkStatus();
      model.current.settings = settings;
      model.next.reset();
    } else if (model.next && model.next->settings->source == wanted.source) {
      model.next->settings = settings;
    } else {
      const bool same_file = wanted.source == model.current.settings->source;
      model.next = Version{settings, same_file ? model.current.file : std::nullopt};
    }
  }
  const MutexLock lock(mutex_);
  configured_ = std::move(configured);
}

void ModelRegistry::RenewFile(const std::string& source, const std::optional<ModelFile>& file) {
  for (auto& [name, model] : models_) {
    const ModelSettingsPtr latest = model.next ? model.next->settings : model.current.settings;
    if (!model.retired && model.current.file && latest->source == source)
      model.next = Version{latest};
  }
  if (file) SetFile(source, *file);
}

void ModelRegistry::SetFile(const std::string& source, const absl::StatusOr<ModelFile>& file) {
  for (auto& [name, model] : models_) {
    Version& version = model.next ? *model.next : model.current;
    if (version.file || version.settings->source != source) continue;
    (model.next ? model.next_problem : model.file_problem) = file.status();
    if (!file.ok()) continue;
    version.file = *file;
    if (model.next && model.current.file && model.current.file->SameAs(*file) &&
        SameLoadSettings(*model.current.settings, *model.next->settings)) {
      model.current.file = *file;  // SetDescription() may have changed only the digest.
      model.next.reset();
    }
  }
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
}

void ModelRegistry::CompleteChange(const std::string& name) {
  Model& model = models_.at(name);
  if (!model.next || !model.next->file) return;
  model.current = *std::move(model.next);
  model.next.reset();
  model.file_problem = absl::OkStatus();
  model.description.reset();
  ++model.changes;
}

absl::Status JustRemoved(const std::string& model) {
  return Failure(Reason::kModelNotFound, "model ", Quoted(model), " has just been removed");
}

}  // namespace drover
