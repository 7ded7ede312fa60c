#include "daemon/supervisor/placed_model.h"

#include <algorithm>
#include <utility>

namespace drover {

namespace {

// The KV cache, recurrent state and compute buffers.
uint64_t WorkingBytes(const wire::Footprint& file, const ModelSettings& model, bool on_cpu) {
  const uint64_t context = model.context > 0
                               ? model.context
                               : std::min<uint64_t>(file.trained_context(), wire::kDefaultContext);
  const uint64_t cells = wire::CellsFor(context);
  const bool encoder = file.encoder() || !model.pooling.empty();
  const uint64_t slots = encoder ? 1 : model.slots;
  const uint64_t batch = encoder ? context : std::min<uint64_t>(wire::kMaxBatch, cells * slots);
  const uint64_t attention_mask = cells * sizeof(float);
  // A GPU reserves logits for a whole batch. On a CPU only the rows that are used take memory: one
  // for each slot and a few more, in two copies.
  const uint64_t logit_rows = encoder ? 0 : on_cpu ? 2 * (slots + wire::kMaxExtraLogits) : batch;
  return slots * (cells * file.kv_bytes_per_token() + file.state_bytes_per_slot()) +
         batch * (file.activation_bytes_per_token() + attention_mask) +
         logit_rows * file.logit_bytes_per_token();
}

}  // namespace

uint64_t PlacedModel::Bytes() const {
  const ModelSettings& model = settings();
  if (model.memory > 0) return model.memory;
  const uint64_t parked = on_cpu_ ? model.parked_memory.value_or(0) : 0;
  if (!assignment_.file || assignment_.file->footprint.weight_bytes() == 0) return parked;
  const wire::Footprint& file = assignment_.file->footprint;
  return file.weight_bytes() + WorkingBytes(file, model, on_cpu_) + parked;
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
