// Which models a Supervisor's worker holds.
#include "absl/strings/match.h"
#include "daemon/supervisor/residency.h"
#include "daemon/supervisor/supervisor.h"

namespace drover {

void Supervisor::SetModelFile(const std::string& model, const std::optional<ModelFile>& file) {
  models_.Get(model).file = file.value_or(ModelFile());
  models_.Get(model).fetch_failed = !file;
}

void Supervisor::Place(const ModelSettings& settings, bool reload) {
  PlacedModel* model = models_.Find(settings.name);
  if (model == nullptr) model = &models_.all().emplace_back();
  model->settings = settings;
  model->on_cpu = absl::EqualsIgnoreCase(device_.backend, "CPU");
  // One that was on its way out may have been loaded by any settings.
  if (reload || model->removed) {
    Unload(settings.name);
    model->removed = false;
    model->exact_on.clear();
    model->error.clear();
    model->failures = model->crashes = 0;
    model->retry_at = absl::InfinitePast();
  }
}

void Supervisor::Remove(const std::string& model) {
  if (PlacedModel* placed = models_.Find(model)) {
    placed->removed = true;
    Unload(model);
  }
}

void Supervisor::Pin(const std::string& model, bool pinned) { models_.Get(model).pinned = pinned; }

void Supervisor::Unload(const std::string& model) {
  PlacedModel& placed = models_.Get(model);
  placed.leaving = placed.stage != PlacedModel::kAbsent;
}

void Supervisor::SetDemand(const std::string& model, bool in_demand) {
  PlacedModel& placed = models_.Get(model);
  if (std::exchange(placed.in_demand, in_demand) == in_demand) return;
  if (!in_demand) placed.idle_since = host_.Now();
  if (in_demand && !placed.pinned) placed.wanted_since = host_.Now();
}

void Supervisor::Reconfigure(const DeviceSettings& device, absl::Duration model_turn) {
  const bool alike = StartsAlike(device_, device);
  device_ = device;
  model_turn_ = model_turn;
  policy_.SetRules(rules_);
  if (!alike && enabled_) Restart(/*now=*/false);
}

uint64_t Supervisor::Budget() const {
  return device_.memory_budget > 0 ? device_.memory_budget : device_memory_ / 10 * 9;
}

void Supervisor::CheckFit() {
  std::erase_if(models_.all(), [](const PlacedModel& model) {
    return model.removed && model.stage == PlacedModel::kAbsent;
  });
  std::vector<int> fitted(models_.all().size());
  std::ranges::transform(models_.all(), fitted.begin(),
                         [](const PlacedModel& model) { return model.too_large.empty(); });
  FindOversized(models_.all(), Budget());
  for (size_t i = 0; i < fitted.size(); ++i) {
    const PlacedModel& model = models_.all()[i];
    if (fitted[i] != 0 && !model.too_large.empty())
      Emit(v1::EVENT_KIND_MODEL_FAILED, model.too_large, model.settings.name);
  }
}

// One load or unload at a time.
void Supervisor::MoveModels(Run& run, Deadlines& deadlines) {
  if (models_.Loading() != nullptr) return;
  ExpireIdle(models_.all(), deadlines);
  PlacedModel* next = models_.NextToLoad(/*busy=*/!calls_.open().empty(), deadlines);
  const bool fits =
      next != nullptr && MakeRoom(models_.all(), *next, Budget(), model_turn_, deadlines);
  wire::Command command;
  for (PlacedModel& model : models_.all()) {
    if (!model.leaving || calls_.Uses(model.settings.name)) continue;
    model.stage = PlacedModel::kUnloading;
    run.watchdog.OnLoadStarted(device_.stop_grace);
    command.set_model(model.settings.name);
    command.mutable_unload();
    Call(0, command);
    return;
  }
  if (!fits) return;
  const ModelSettings& settings = next->settings;
  next->stage = PlacedModel::kLoading;
  next->load_started = deadlines.now();
  run.watchdog.OnLoadStarted(absl::Milliseconds(settings.profile.start_timeout()));
  command.set_model(settings.name);
  wire::Load& load = *command.mutable_load();
  load.set_path(next->file.path);
  load.set_slots(settings.slots);
  load.set_context(settings.context);
  load.set_draft(settings.draft);
  load.set_parked_bytes(ParkedBytes(models_.all(), *next, Budget()));
  load.set_pooling(settings.pooling);
  load.set_decide_only(settings.decide_only);
  if (settings.engine != "llama") *load.mutable_profile() = settings.profile;
  Call(0, command);
}

}  // namespace drover
