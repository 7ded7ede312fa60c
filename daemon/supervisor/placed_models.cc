#include "daemon/supervisor/placed_models.h"

#include <algorithm>
#include <utility>

#include "absl/log/check.h"
#include "daemon/supervisor/backoff.h"

namespace drover {

void PlacedModels::Assign(const std::vector<ModelAssignment>& assignments, bool on_cpu) {
  for (PlacedModel& model : models_) {
    const auto names_it = [&](const ModelAssignment& one) {
      return one.settings->name == model.name();
    };
    if (std::ranges::none_of(assignments, names_it)) model.Remove();
  }
  for (const ModelAssignment& assignment : assignments) {
    const auto known = std::ranges::find(models_, assignment.settings->name, &PlacedModel::name);
    if (known == models_.end()) {
      models_.emplace_back(assignment, on_cpu);
    } else {
      known->Assign(assignment, on_cpu);
    }
  }
  Reindex();
}

void PlacedModels::Reindex() {
  index_.clear();
  for (size_t i = 0; i < models_.size(); ++i) index_[models_[i].name()] = i;
}

void PlacedModels::DropRemoved() {
  std::erase_if(models_, [](const PlacedModel& model) {
    return model.removed() && model.state() == PlacedModel::State::kAbsent;
  });
  if (models_.size() != index_.size()) Reindex();
}

const PlacedModel& PlacedModels::Get(const std::string& name) const {
  const auto found = index_.find(name);
  CHECK(found != index_.end()) << "model " << name << " is not on this device";
  return models_[found->second];
}

PlacedModel& PlacedModels::Get(const std::string& name) {
  return models_[&std::as_const(*this).Get(name) - models_.data()];
}

const PlacedModel* PlacedModels::InTransition() const {
  const auto found =
      std::ranges::find_if(models_, model_lifecycle::InTransition, &PlacedModel::state);
  return found == models_.end() ? nullptr : &*found;
}

absl::Time PlacedModels::ReservedUntil() const {
  const PlacedModel* model = InTransition();
  return model != nullptr && model->failures().crashes == 1
             ? model->times().load_started + rules_.stall_timeout
             : absl::InfinitePast();
}

PlacedModel* PlacedModels::NextToLoad(bool busy, Deadlines& deadlines) {
  const auto rank = [](const PlacedModel& model) {
    return std::pair(model.failures().count, model.times().wanted_since);
  };
  PlacedModel* next = nullptr;
  for (PlacedModel& model : models_) {
    if (!model.wanted() && !model.failures().error.empty() &&
        deadlines.Due(model.failures().retry_at)) {
      PlacedModel::Failures failures = model.failures();
      failures.error.clear();  // The next request may try it again.
      model.SetFailures(std::move(failures));
    }
    if (model.state() != PlacedModel::State::kAbsent || !model.assignment().file ||
        !model.wanted() || !model.too_large().empty())
      continue;
    if ((busy && model.failures().crashes > 0) || !deadlines.Due(model.failures().retry_at))
      continue;
    if (next == nullptr || rank(model) < rank(*next)) next = &model;
  }
  return next;
}

void PlacedModels::OnLoadFailed(PlacedModel& model, std::string error, absl::Time now,
                                double random) {
  PlacedModel::Failures failures = model.failures();
  failures.error = std::move(error);
  failures.retry_at = now + BackoffDelay(++failures.count + 1, rules_.backoff_initial,
                                         rules_.quarantine_retry, random);
  model.SetFailures(std::move(failures));
}

const PlacedModel* PlacedModels::OnCrash(absl::Time now, double random) {
  const auto model =
      std::ranges::find_if(models_, model_lifecycle::InTransition, &PlacedModel::state);
  if (model == models_.end() || model->state() == PlacedModel::State::kUnloading) return nullptr;
  // If no other model works or might still work, the device is as likely to be the cause as this
  // model. The crash then counts towards the device's backoff and quarantine. A stored model is
  // always blamed, and never vouches for the device.
  const auto may_work = [&](const PlacedModel& other) {
    return &other != &*model && other.settings().configured && other.failures().count == 0 &&
           !other.assignment().fetch_failed && other.too_large().empty();
  };
  const bool blamed = !model->settings().configured || std::ranges::any_of(models_, may_work);
  PlacedModel::Failures failures = model->failures();
  ++failures.count;
  // One crash may be a coincidence. After two, the model is retried only rarely, because each
  // attempt is likely to restart the worker under the other models.
  if (blamed && ++failures.crashes > 1) {
    failures.error =
        model->needs_trial() && model->state() == PlacedModel::State::kProbing
            ? "even a built-in request to it crashes or hangs the worker; see `drover crashes`"
            : "loading it crashes or hangs the worker; see `drover crashes`";
    failures.retry_at = now + rules_.quarantine_retry * (1 + random / 4);
  }
  model->SetFailures(std::move(failures));
  return blamed ? &*model : nullptr;
}

v1::WorkerState PlacedModels::RunningState() const {
  const auto is_loaded = [](const PlacedModel& model) {
    return model.state() == PlacedModel::State::kReady ||
           model.state() == PlacedModel::State::kDraining;
  };
  const auto is_required = [](const PlacedModel& model) {
    return model.pinned() && model.settings().configured;
  };
  if (std::ranges::any_of(models_, is_loaded) || std::ranges::none_of(models_, is_required))
    return v1::WORKER_STATE_READY;
  const auto may_load = [&](const PlacedModel& model) {
    return is_required(model) && model.failures().error.empty() && model.too_large().empty();
  };
  return std::ranges::any_of(models_, may_load) ? v1::WORKER_STATE_STARTING
                                                : v1::WORKER_STATE_NO_MODEL;
}

void PlacedModels::Describe(v1::Worker& worker) const {
  for (const PlacedModel& placed : models_) {
    const bool dormant = !placed.settings().configured && !placed.wanted() &&
                         placed.state() == PlacedModel::State::kAbsent &&
                         placed.failures().error.empty();
    if (placed.removed() || dormant) continue;
    v1::WorkerModel& model = *worker.add_models();
    model.set_name(placed.name());
    model.set_on_demand(!placed.pinned());
    model.set_memory_bytes(placed.Bytes());
    model.set_ready(placed.state() == PlacedModel::State::kReady);
    model.set_error(placed.too_large().empty() ? placed.failures().error : placed.too_large());
    model.set_slots(placed.settings().slots);
  }
}

}  // namespace drover
