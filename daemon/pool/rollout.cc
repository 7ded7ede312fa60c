#include "daemon/pool/rollout.h"

#include <algorithm>

#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

// A worker that fails this often in a row after a reload cannot run with the new settings.
constexpr int kFailedStarts = 3;

}  // namespace

Rollout::Rollout(const ModelRegistry& models, DeviceSet& devices,
                 const std::vector<ModelStatus>& before)
    : models_(models), devices_(devices), old_contexts_(devices.kept_contexts()) {
  for (const ModelStatus& status : before) {
    const ModelRegistry::Model& model = models.Get(status.settings->name);
    // A model that has run before, and whose worker is only restarting, counts as working.
    const bool works = status.InService() || (status.problem.ok() && model.description);
    (works ? working_ : failing_).insert(status.settings->name);
    if (!works) failing_sources_.insert(status.settings->source_key());
    if (model.current.file) old_files_[status.settings->source_key()] = model.current.file;
    for (const Replica& replica : devices.ReplicasOf(status.settings->name)) {
      if (works && !replica.device->Availability(status.settings->name).ok())
        broken_devices_.insert(replica.device->name());
    }
  }
}

void Rollout::Watch() {
  watched_.clear();
  for (const ModelSettingsPtr& model : models_.Configured()) {
    if (!failing_.contains(model->name)) watched_.insert(model->name);
  }
  for (const auto& device : devices_.all())
    last_crashes_[device->name()] = device->history().last_id();
}

absl::StatusOr<bool> Rollout::CheckModel(const ModelRegistry::Model& model) const {
  RETURN_IF_ERROR(model.next ? model.next_problem : model.file_problem);
  if (model.next || !model.current.file) return false;
  const std::string& name = model.current.settings->name;
  bool arrived = true;
  for (const Replica& replica : devices_.ReplicasOf(name)) {
    const Supervisor& device = *replica.device;
    if (!device.enabled() || broken_devices_.contains(device.name())) continue;
    RETURN_IF_ERROR(device.Availability(name));
    if (device.State() == v1::WORKER_STATE_BACKOFF &&
        device.crashes_since_ready() >= kFailedStarts &&
        device.history().last_id() >= last_crashes_.at(device.name()) + kFailedStarts) {
      return Failure(Reason::kNoWorker, "on device ", device.name(), ", ",
                     device.history().crashes().back().cause());
    }
    arrived = arrived && (device.Serves(name) || (models_.IsOnDemand(name) && device.IsRunning()));
  }
  return arrived;
}

std::optional<absl::Status> Rollout::Check() {
  for (auto name = watched_.begin(); name != watched_.end();) {
    const std::string model = *name;
    const absl::StatusOr<bool> arrived = CheckModel(models_.Get(model));
    name = arrived.value_or(true) ? watched_.erase(name) : std::next(name);
    if (!arrived.ok())
      return Failure(Reason::kBadSettings, "model ", Quoted(model), ": ",
                     Printable(arrived.status().message()));
  }
  return watched_.empty() ? std::optional(absl::OkStatus()) : std::nullopt;
}

void Rollout::Annotate(ModelStatus& model) const {
  const std::string& name = model.settings->name;
  if (watched_.contains(name) && can_go_back())
    (working_.contains(name) ? model.switching : model.arriving) = true;
}

std::vector<std::string> Rollout::SourcesToAwait(const Settings& settings,
                                                 const SourceFiles& files) const {
  std::set<std::string> sources;
  bool adds_download = false;
  for (const ModelSettings& model : settings.models) {
    const auto file = files.find(model.source_key());
    if (file == files.end() || file->second) continue;
    const bool fails = failing_.contains(model.name);
    if (!fails || !failing_sources_.contains(model.source_key()))
      sources.insert(model.source_key());
    adds_download = adds_download || (!fails && !working_.contains(model.name));
  }
  const auto is_removed = [&](const std::string& name) {
    return std::ranges::count(settings.models, name, &ModelSettings::name) == 0;
  };
  if (!adds_download || std::ranges::none_of(working_, is_removed)) return {};
  return {sources.begin(), sources.end()};
}

std::vector<std::string> Rollout::GiveUpReplacedFiles() {
  SourceFiles replaced;
  std::vector<std::string> names;
  for (const auto& [name, model] : models_.all()) {
    const auto old = old_files_.find(model.current.settings->source_key());
    if (old == old_files_.end()) continue;
    const ModelFile before = old->second.value_or(ModelFile());
    const ModelFile now = model.current.file.value_or(before);
    if (now.path != before.path || now.SameAs(before)) continue;
    replaced[old->first] = now;
    names.push_back(name);
  }
  for (const auto& [source, file] : replaced) old_files_[source] = file;
  return names;
}

}  // namespace drover
