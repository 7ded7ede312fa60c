// The state machine of a device's worker.
#pragma once

namespace drover::lifecycle {

enum class State {
  kWaiting,    // No process; the next start is scheduled.
  kResetting,  // The reset command runs.
  kStarting,   // The worker is opening its device.
  kRunning,
  kDraining,
  kStopping,  // Killed, and not yet gone.
  kStuck,
  kDisabled,  // No process, and none is wanted.
};

enum class Event {
  kStartDue,
  kResetDue,
  kOpened,
  kDrain,  // Stop when the running calls have ended.
  kStop,   // Stop now: a fault, the end of a drain, or the end of the reset command.
  kKillTimedOut,
  kGone,
  kEnable,
};

enum class Action { kNone, kStartWorker, kStartReset, kKill };

struct Transition {
  State state;
  Action action = Action::kNone;
};

// `enabled` says whether a worker is wanted on the device. Only kWaiting starts a process, and only
// kGone leads back to it, so there are never two.
Transition Next(State state, Event event, bool enabled);

}  // namespace drover::lifecycle
