// The state machine of a device's worker.
#pragma once

namespace drover::lifecycle {

enum class State {
  kWaiting,    // No process; the next start is scheduled.
  kResetting,  // The device's reset command is running.
  kStarting,   // The worker is opening its device.
  kRunning,
  kDraining,
  kStopping,  // Killed, but has not exited yet.
  kStuck,
  kDisabled,  // No process, and none will be started.
};

enum class Event {
  kStartDue,
  kResetDue,
  kOpened,
  kDrain,  // Stop once the running calls have ended.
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

// `enabled` says whether the device should have a worker. A process is started only from kWaiting,
// and a state with a process returns there only through kGone, so there are never two processes.
Transition Next(State state, Event event, bool enabled);

}  // namespace drover::lifecycle
