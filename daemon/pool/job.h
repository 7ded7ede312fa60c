// A request as the pool sees it, and its state machine.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "daemon/pool/blame.h"
#include "daemon/supervisor/supervisor.h"

namespace drover {

// The service's side of a request. Any of these may call back into the pool.
class JobCaller {
 public:
  virtual ~JobCaller() = default;

  // The model is known, and the caller can prepare a command. It comes again if the model's file
  // is replaced, after DiscardOutput().
  virtual void OnDescribed(const ModelSettingsPtr& settings, const DescriptionPtr& description) = 0;
  // The command is with a worker. `resumed` is set if it has lost a worker since the last time.
  virtual void OnPlaced(const std::string& device, bool resumed) = 0;
  // Each token comes exactly once, whichever workers compute the reply.
  virtual void OnReport(const wire::Report& report) = 0;
  // The command cannot be resumed, and must start over. Forgets its reports so far, or returns
  // false if the client has already seen some.
  virtual bool DiscardOutput() = 0;
  // The job is already closed.
  virtual void OnFailed(const absl::Status& status) = 0;
};

namespace job_lifecycle {

enum class State {
  kDeferred,       // Arrived while its model is being replaced, and waits for the new version.
  kAwaitingModel,  // Waits for the model's description, which needs the model loaded once.
  kPreparing,      // The caller is making its next command.
  kQueued,         // Has a command, and waits for a worker.
  kRunning,
};

enum class Event {
  kChangeEnded,  // The replacement of its model is complete, or was called off.
  kDescribed,
  kSubmitted,
  kPlaced,
  kCompleted,    // Its command has had its last report.
  kInterrupted,  // Its worker is gone, or is needed for a suspect.
  kOutdated,     // Its command was made for a model file that has been replaced.
};

// Nothing if the event cannot happen in that state.
std::optional<State> Next(State state, Event event);

}  // namespace job_lifecycle

// Only the RequestRegistry changes `state`, `device` and `isolated`.
struct Job {
  // Whether taking it off its worker would lose output that cannot be continued.
  bool HasUnresumableOutput() const {
    return command.generate().reply_size() > 0 && !description->can_resume();
  }
  // Has the caller discard its output, if the job may start over. A crash has a limit of its own,
  // `poison_crashes`; other causes have a fixed one.
  bool TryStartOver(bool after_crash);
  v1::Event MakeEvent(v1::EventKind kind, const std::string& message) const;

  std::string request_id;
  std::string model;
  bool needs_slot = true;  // False for a request that only tokenizes.
  std::shared_ptr<JobCaller> caller;
  job_lifecycle::State state = job_lifecycle::State::kAwaitingModel;

  // The latest command. A Generate also holds the reply so far, and so is all that a resume needs.
  wire::Command command;
  DescriptionPtr description;  // Of the model file that the command was made for.

  // While it is running:
  Supervisor* device = nullptr;
  bool isolated = false;  // It has the worker to itself.
  std::optional<absl::Time> last_token;

  bool lost_worker = false;  // Since it was last placed.
  int start_overs = 0;
  Blame blame;
  // The latest crashes that it was part of: the device, and the id in its history.
  std::deque<std::pair<Supervisor*, uint64_t>> crashes;
};

}  // namespace drover
