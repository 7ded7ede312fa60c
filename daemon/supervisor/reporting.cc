// What a Supervisor tells the pool and the operator.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "daemon/supervisor/supervisor.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover {

bool Supervisor::Serves(const std::string& model) const {
  return state_ == lifecycle::State::kRunning && models_.Get(model).stage == PlacedModel::kReady &&
         !models_.Get(model).leaving;
}

absl::Status Supervisor::Availability(const std::string& model) const {
  const auto hint = [&](absl::Time time) { return std::max(time - host_.Now(), absl::Seconds(1)); };
  if (!enabled_) return Failure(Reason::kNoWorker, "device ", name(), " is drained");
  if (state_ == lifecycle::State::kStuck) {
    return WithRetryAfter(Failure(Reason::kNoWorker, "the worker of device ", name(), " is stuck"),
                          rules_.kill_timeout);
  }
  if (const std::string& too_large = models_.Get(model).too_large; !too_large.empty())
    return Failure(Reason::kModelTooLarge, too_large);
  if (const PlacedModel& placed = models_.Get(model); !placed.error.empty()) {
    return WithRetryAfter(Failure(Reason::kModelUnavailable, placed.error), hint(placed.retry_at));
  }
  if (quarantine_ != Quarantine::kNone) {
    return WithRetryAfter(
        Failure(Reason::kNoWorker, "device ", name(), " is quarantined after repeated crashes"),
        hint(start_at_));
  }
  return absl::OkStatus();
}

v1::WorkerState Supervisor::State() const {
  switch (state_) {
    case lifecycle::State::kWaiting:
      return quarantine_ == Quarantine::kNone ? v1::WORKER_STATE_BACKOFF
                                              : v1::WORKER_STATE_QUARANTINED;
    case lifecycle::State::kResetting:
      return v1::WORKER_STATE_QUARANTINED;
    case lifecycle::State::kStarting:
      return v1::WORKER_STATE_STARTING;
    case lifecycle::State::kRunning:
      if (models_.AnyReady() || std::ranges::none_of(models_.all(), [](const PlacedModel& m) {
            return m.pinned && !m.removed;
          }))
        return v1::WORKER_STATE_READY;
      return std::ranges::any_of(models_.all(),
                                 [](const PlacedModel& m) {
                                   return m.pinned && m.error.empty() && m.too_large.empty();
                                 })
                 ? v1::WORKER_STATE_STARTING
                 : v1::WORKER_STATE_NO_MODEL;
    case lifecycle::State::kDraining:
      return v1::WORKER_STATE_DRAINING;
    case lifecycle::State::kStopping:
      return v1::WORKER_STATE_STOPPING;
    case lifecycle::State::kStuck:
      return v1::WORKER_STATE_STUCK;
    case lifecycle::State::kDisabled:
      break;
  }
  return v1::WORKER_STATE_DISABLED;
}

v1::Worker Supervisor::Status() const {
  v1::Worker worker;
  worker.set_device(name());
  worker.set_description(description_);
  worker.mutable_instruction_sets()->Assign(instruction_sets_.begin(), instruction_sets_.end());
  worker.set_kernels(kernels_);
  worker.set_state(State());
  worker.set_restarts(std::max(0, starts_ - 1));
  worker.set_last_exit(last_exit_);
  worker.set_running_requests(calls_.Running());
  worker.set_late_frames(late_frames_);
  worker.set_memory_budget(Budget());
  if (run_ && !run_->is_reset) {
    worker.set_pid(run_->process->pid());
    worker.set_memory_bytes(run_->process->MemoryBytes());
    SetProtoSpan(host_.Now() - run_->started, *worker.mutable_uptime());
  }
  if (state_ == lifecycle::State::kWaiting)
    SetProtoSpan(start_at_ - host_.Now(), *worker.mutable_next_start());
  for (const PlacedModel& placed : models_.all()) {
    if (placed.removed) continue;
    v1::WorkerModel& model = *worker.add_models();
    model.set_on_demand(!placed.pinned);
    model.set_memory_bytes(placed.Bytes());
    model.set_name(placed.settings.name);
    model.set_ready(placed.stage == PlacedModel::kReady);
    model.set_error(placed.too_large.empty() ? placed.error : placed.too_large);
    model.set_slots(placed.settings.slots);
  }
  return worker;
}

void Supervisor::Emit(v1::EventKind kind, const std::string& message, const std::string& model) {
  v1::Event event;
  event.set_kind(kind);
  event.set_model(model);
  event.set_message(message);
  listener_.OnEvent(*this, std::move(event));
}

void Supervisor::PublishState() {
  if (published_ == State()) return;
  published_ = State();
  std::string message =
      absl::AsciiStrToLower(absl::StripPrefix(v1::WorkerState_Name(published_), "WORKER_STATE_"));
  if (run_ && run_->process) absl::StrAppend(&message, ", pid ", run_->process->pid());
  if (state_ == lifecycle::State::kWaiting) {
    absl::StrAppend(&message, ", next start in ", FormatSpan(start_at_ - host_.Now()));
  }
  Emit(v1::EVENT_KIND_WORKER_STATE, message);
}

}  // namespace drover
