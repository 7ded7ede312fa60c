// A job is the pool's record of one request. This file also has its state machine.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "daemon/pool/blame.h"
#include "daemon/pool/checkpoint_cache.h"
#include "daemon/pool/fair_share.h"
#include "daemon/supervisor/supervisor.h"

namespace drover {

// The callbacks by which the pool reports to the service about one request. All are called on the
// host's thread, and may call back into the pool.
class JobCaller {
 public:
  virtual ~JobCaller() = default;

  // The model's description is available, so the caller can prepare a command. Called again, after
  // DiscardOutput(), if the model's file is replaced.
  virtual void OnDescribed(const ModelSettingsPtr& settings, const DescriptionPtr& description) = 0;
  // The command was sent to a worker. `resumed` is set if the job has lost a worker since it was
  // last placed.
  virtual void OnPlaced(const std::string& device, bool resumed) = 0;
  // The job has lost its slot to another, and will be placed again. Must not call the pool.
  virtual void OnPreempted() = 0;
  // Each token is delivered exactly once, even if the reply moves between workers.
  virtual void OnReport(const wire::Report& report) = 0;
  // The command cannot be resumed, and must start over. The caller discards the reports so far, or
  // returns false if it has already sent some output to the client.
  virtual bool DiscardOutput() = 0;
  // The job is already closed when this is called.
  virtual void OnFailed(const absl::Status& status) = 0;
};

namespace job_lifecycle {

enum class State {
  kDeferred,       // Arrived during a model's replacement, and waits for the new version.
  kAwaitingModel,  // Waits for the model's description, known after its first load.
  kPreparing,      // The caller is making its next command.
  kQueued,         // Has a command, and waits for a worker.
  kRunning,
};

enum class Event {
  kChangeEnded,  // The replacement of the job's model has completed or been cancelled.
  kDescribed,
  kSubmitted,
  kPlaced,
  kCompleted,    // The last report of the job's command has arrived.
  kInterrupted,  // The job's worker is gone, or must run a suspect alone, or it was preempted.
  kOutdated,     // The job's command was made for a model file that has been replaced.
};

// Returns nullopt if the event is illegal in that state.
std::optional<State> Next(State state, Event event);

}  // namespace job_lifecycle

// Only the RequestRegistry changes `state`, `device`, `isolated` and `promoted`.
struct Job {
  // Whether the job has generated tokens on an engine that cannot resume in mid-reply.
  bool HasUnresumableOutput() const {
    return command.generate().reply_size() > 0 && !description->can_resume();
  }
  // Makes the caller discard its output so that the job can start over. Returns false if the client
  // has seen output, or the job has started over too often. Starting over after a crash is limited
  // by `poison_crashes` instead of by the fixed limit here.
  bool TryStartOver(bool after_crash);
  v1::Event MakeEvent(v1::EventKind kind, const std::string& message) const;
  bool holds_slot() const {
    return state == job_lifecycle::State::kRunning && wire::TakesSlot(command.body_case());
  }

  std::string request_id;
  std::string model;
  bool needs_slot = true;  // False for a request that only tokenizes.
  std::shared_ptr<JobCaller> caller;
  job_lifecycle::State state = job_lifecycle::State::kAwaitingModel;
  Claim claim;
  FairShare::Member share;
  absl::Time waiting_since;  // `queue_timeout` counts from here.
  absl::Duration waited;     // Its earlier waits for a worker, since it was last promoted.
  bool promoted = false;     // See aging.h.
  bool had_slot = false;

  // The latest command. A Generate command accumulates the reply's tokens, so resuming only takes
  // sending it again.
  wire::Command command;
  DescriptionPtr description;  // Describes the model file that the command was made for.

  // Valid only in state kRunning:
  Supervisor* device = nullptr;
  bool isolated = false;  // Running alone on the worker, as a suspect.
  std::optional<absl::Time> last_token;

  bool lost_worker = false;                    // Has lost a worker since it was last placed.
  std::weak_ptr<const Checkpoint> checkpoint;  // The one that its command came with.
  // kAfterCrash from a restore after a crash until the job gets further than it ever has.
  enum class Restore { kAllowed, kAfterCrash, kForbidden } restore = Restore::kAllowed;
  int start_overs = 0;
  Blame blame;
  // Set while the job waits for its verdict as poison: the device that must pass a trial first.
  std::string accuser;
  // The latest crashes that the job was running in: the device, and the id in its CrashHistory.
  std::deque<std::pair<Supervisor*, uint64_t>> crashes;
};

}  // namespace drover
