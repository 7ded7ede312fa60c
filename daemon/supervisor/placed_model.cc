#include "daemon/supervisor/placed_model.h"

#include <algorithm>
#include <utility>

#include "config/engines.h"

namespace drover {

const wire::Footprint& PlacedModel::footprint() const {
  return assignment_.file ? assignment_.file->footprint : wire::Footprint::default_instance();
}

int PlacedModel::context() const {
  if (description_) return description_->context();
  if (TraitsOf(settings().engine).runs_profiles) return settings().profile.context();
  const auto [least, most] = context_range();
  return assignment_.file && (chosen_context_ > 0 || least == most) ? ContextToLoad() : 0;
}

int PlacedModel::ContextToLoad() const { return std::max(chosen_context_, context_range().least); }

void PlacedModel::SetContext(int context) {
  const int before = ContextToLoad();
  chosen_context_ = context;
  if (ContextToLoad() != before) Evict();
}

uint64_t PlacedModel::BytesWith(int context) const {
  const ModelSettings& model = settings();
  if (model.memory > 0) return model.memory;
  const uint64_t parked = on_cpu_ ? model.parked_memory.value_or(0) : 0;
  const wire::Footprint& file = footprint();
  if (file.weight_bytes() == 0) return parked;
  return file.weight_bytes() + WorkingBytes(model, file, context, on_cpu_) + parked;
}

void PlacedModel::Apply(model_lifecycle::Event event) {
  state_ = model_lifecycle::Next(state_, event);
  if (state_ == State::kAbsent) description_.reset();
}

void PlacedModel::Assign(ModelAssignment assignment, bool on_cpu) {
  if (std::exchange(removed_, false) || assignment.version != assignment_.version ||
      !SameLoadSettings(settings(), *assignment.settings)) {
    Evict();
    exact_on_.clear();
    failures_ = {};
    chosen_context_ = 0;
  }
  assignment_ = std::move(assignment);
  on_cpu_ = on_cpu;
}

void PlacedModel::Remove() {
  removed_ = true;
  Evict();
}

void PlacedModel::Expire() {
  keep_alive_.reset();
  Evict();
}

void PlacedModel::SetDemand(bool in_demand, absl::Time now) {
  if (!in_demand && state_ == State::kAbsent) keep_alive_.reset();
  if (std::exchange(in_demand_, in_demand) == in_demand) return;
  if (!in_demand) times_.idle_since = now;
  if (in_demand && !pinned()) times_.wanted_since = now;
}

void PlacedModel::OnLoadSent(absl::Time now) {
  Apply(model_lifecycle::Event::kLoadSent);
  times_.load_started = now;
}

void PlacedModel::OnLoaded(DescriptionPtr description) {
  Apply(model_lifecycle::Event::kLoaded);
  description_ = std::move(description);
}

bool PlacedModel::OnProbed(const std::string& exact_on, absl::Time now) {
  const bool first = state_ == State::kProbing;
  Apply(model_lifecycle::Event::kProbed);
  if (!first) return false;
  needs_trial_ = false;
  exact_on_ = exact_on;
  times_.last_run = times_.ready_at = times_.idle_since = now;
  failures_ = {};
  return true;
}

void PlacedModel::OnUnloaded(absl::Time now) {
  Apply(model_lifecycle::Event::kUnloaded);
  times_.wanted_since = now;
}

void PlacedModel::OnWorkerOpened(const std::string& arithmetic) {
  if (exact_on_ != arithmetic) exact_on_.clear();
}

}  // namespace drover
