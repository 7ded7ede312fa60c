#include "daemon/supervisor/placed_models.h"

#include <algorithm>
#include <utility>

#include "daemon/supervisor/backoff.h"

namespace drover {
namespace {

bool IsLoading(const PlacedModel& model) {
  return model.stage == PlacedModel::kLoading || model.stage == PlacedModel::kProbing;
}

void ClearFailures(PlacedModel& model) {
  model.failures = 0;
  model.error.clear();
  model.crashes = 0;
  model.retry_at = absl::InfinitePast();
}

}  // namespace

PlacedModels::PlacedModels(const Supervision& rules, const std::vector<ModelSettings>& models)
    : rules_(rules) {
  for (const ModelSettings& settings : models) models_.push_back({.settings = settings});
}

const PlacedModel& PlacedModels::Get(const std::string& name) const {
  const auto named = [&](const PlacedModel& model) { return model.settings.name == name; };
  return models_.at(std::ranges::find_if(models_, named) - models_.begin());
}

PlacedModel& PlacedModels::Get(const std::string& name) {
  return models_[&std::as_const(*this).Get(name) - models_.data()];
}

const PlacedModel* PlacedModels::Loading() const {
  const auto found = std::ranges::find_if(models_, IsLoading);
  return found == models_.end() ? nullptr : &*found;
}

bool PlacedModels::AnyReady() const {
  return std::ranges::count(models_, PlacedModel::kReady, &PlacedModel::stage) > 0;
}

absl::Time PlacedModels::ReservedUntil() const {
  const PlacedModel* model = Loading();
  return model != nullptr && model->crashes == 1 ? model->load_started + rules_.stall_timeout
                                                 : absl::InfinitePast();
}

PlacedModel* PlacedModels::NextToLoad(bool busy, Agenda& agenda) {
  if (Loading() != nullptr) return nullptr;
  PlacedModel* next = nullptr;
  for (PlacedModel& model : models_) {
    if (model.stage != PlacedModel::kAbsent || model.path.empty()) continue;
    if ((busy && model.crashes > 0) || !agenda.Due(model.retry_at)) continue;
    if (next == nullptr || model.failures < next->failures) next = &model;
  }
  return next;
}

void PlacedModels::OnReady(PlacedModel& model, absl::Time now) {
  model.stage = PlacedModel::kReady;
  model.last_used = now;
  ClearFailures(model);
}

void PlacedModels::OnLoadFailed(PlacedModel& model, std::string error, absl::Time now,
                                double random) {
  model.stage = PlacedModel::kAbsent;
  model.error = std::move(error);
  model.retry_at = now + BackoffDelay(++model.failures + 1, rules_.backoff_initial,
                                      rules_.quarantine_retry, random);
}

const PlacedModel* PlacedModels::OnCrash(absl::Time now, double random) {
  const auto model = std::ranges::find_if(models_, IsLoading);
  if (model == models_.end()) return nullptr;
  // With no other model that works, or may, the device is as likely a cause, and its own backoff
  // and quarantine apply.
  const bool others_may_work = std::ranges::any_of(models_, [&](const PlacedModel& other) {
    return &other != &*model && other.failures == 0 && !other.fetch_failed;
  });
  ++model->failures;
  if (!others_may_work) return nullptr;
  // Once may be chance. After that each try costs the other models a restart, so tries are rare.
  if (++model->crashes > 1) {
    model->error = "loading it crashes or hangs the worker; see `drover crashes`";

    model->retry_at = now + rules_.quarantine_retry * (1 + random / 4);
  }
  return &*model;
}

void PlacedModels::UnloadAll() {
  for (PlacedModel& model : models_) {
    model.stage = PlacedModel::kAbsent;
    model.description.reset();
  }
}

void PlacedModels::ForgetFailures() { std::ranges::for_each(models_, ClearFailures); }

}  // namespace drover
