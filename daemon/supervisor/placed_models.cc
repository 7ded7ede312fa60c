#include "daemon/supervisor/placed_models.h"

#include <algorithm>
#include <utility>

#include "daemon/supervisor/backoff.h"

namespace drover {
namespace {

bool IsLoading(const PlacedModel& model) {
  return model.stage == PlacedModel::kLoading || model.stage == PlacedModel::kProbing ||
         model.stage == PlacedModel::kUnloading;
}

void ClearFailures(PlacedModel& model) {
  model.failures = 0;
  model.error.clear();
  model.crashes = 0;
  model.retry_at = absl::InfinitePast();
}

}  // namespace

uint64_t PlacedModel::Bytes() const {
  if (settings.memory > 0) return settings.memory;
  const uint64_t context = settings.context > 0
                               ? settings.context
                               : std::min<uint64_t>(file.trained_context, wire::kDefaultContext);
  return file.weight_bytes + file.token_bytes * wire::CellsFor(context) * settings.slots +
         (on_cpu ? settings.parked_memory.value_or(0) : 0);
}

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

PlacedModel* PlacedModels::Find(const std::string& name) {
  const auto found = std::ranges::find_if(
      models_, [&](const PlacedModel& model) { return model.settings.name == name; });
  return found == models_.end() ? nullptr : &*found;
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

PlacedModel* PlacedModels::NextToLoad(bool busy, Deadlines& deadlines) {
  if (Loading() != nullptr) return nullptr;
  PlacedModel* next = nullptr;
  for (PlacedModel& model : models_) {
    if (model.stage != PlacedModel::kAbsent || model.file.path.empty() || !model.wanted() ||
        !model.too_large.empty())
      continue;
    if ((busy && model.crashes > 0) || !deadlines.Due(model.retry_at)) continue;
    if (next == nullptr || std::pair(model.failures, model.wanted_since) <
                               std::pair(next->failures, next->wanted_since))
      next = &model;
  }
  return next;
}

void PlacedModels::OnReady(PlacedModel& model, absl::Time now) {
  model.stage = PlacedModel::kReady;
  model.last_used = model.ready_at = model.idle_since = now;
  ClearFailures(model);
}

void PlacedModels::OnLoadFailed(PlacedModel& model, std::string error, absl::Time now,
                                double random) {
  model.stage = PlacedModel::kAbsent;
  model.leaving = false;
  model.error = std::move(error);
  model.retry_at = now + BackoffDelay(++model.failures + 1, rules_.backoff_initial,
                                      rules_.quarantine_retry, random);
}

const PlacedModel* PlacedModels::OnCrash(absl::Time now, double random) {
  const auto model = std::ranges::find_if(models_, IsLoading);
  if (model == models_.end() || model->stage == PlacedModel::kUnloading) return nullptr;
  // With no other model that works, or may, the device is as likely a cause, and its own backoff
  // and quarantine apply.
  const bool others_may_work = std::ranges::any_of(models_, [&](const PlacedModel& other) {
    return &other != &*model && other.failures == 0 && !other.fetch_failed &&
           other.too_large.empty();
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
    model.leaving = false;
  }
}

void PlacedModels::ForgetFailures() { std::ranges::for_each(models_, ClearFailures); }

}  // namespace drover
