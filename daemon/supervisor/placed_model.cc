#include "daemon/supervisor/placed_model.h"

#include <algorithm>
#include <utility>

namespace drover {

uint64_t PlacedModel::Bytes() const {
  const ModelSettings& model = settings();
  if (model.memory > 0) return model.memory;
  const uint64_t parked = on_cpu_ ? model.parked_memory.value_or(0) : 0;
  if (!assignment_.file) return parked;
  const ModelFile& file = *assignment_.file;
  const uint64_t context = model.context > 0
                               ? model.context
                               : std::min<uint64_t>(file.trained_context, wire::kDefaultContext);
  return file.weight_bytes + file.kv_bytes_per_token * wire::CellsFor(context) * model.slots +
         parked;
}

void PlacedModel::Apply(model_lifecycle::Event event) {
  state_ = model_lifecycle::Next(state_, event);
  if (state_ == State::kAbsent) description_.reset();
}

void PlacedModel::Assign(ModelAssignment assignment, bool on_cpu) {
  if (std::exchange(removed_, false) || !SameLoadSettings(settings(), *assignment.settings)) {
    Evict();
    exact_on_.clear();
    failures_ = {};
  }
  assignment_ = std::move(assignment);
  on_cpu_ = on_cpu;
}

void PlacedModel::Remove() {
  removed_ = true;
  Evict();
}

void PlacedModel::SetDemand(bool in_demand, absl::Time now) {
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
