#include "daemon/supervisor/lifecycle.h"

namespace drover::lifecycle {

Transition Next(State state, Event event, bool enabled) {
  constexpr Transition kKill = {State::kStopping, Action::kKill};
  switch (state) {
    case State::kWaiting:
      if (!enabled) return {State::kDisabled};
      if (event == Event::kStartDue) return {State::kStarting, Action::kStartWorker};
      if (event == Event::kResetDue) return {State::kResetting, Action::kStartReset};
      break;
    case State::kResetting:
      if (event == Event::kStop) return kKill;
      break;
    case State::kStarting:
      if (event == Event::kOpened) return {State::kRunning};
      if (event == Event::kDrain || event == Event::kStop) return kKill;
      break;
    case State::kRunning:
      if (event == Event::kDrain) return {State::kDraining};
      if (event == Event::kStop) return kKill;
      break;
    case State::kDraining:
      if (event == Event::kEnable) return {State::kRunning};
      if (event == Event::kStop) return kKill;
      break;
    case State::kStopping:
    case State::kStuck:
      if (event == Event::kKillTimedOut) return {State::kStuck};
      if (event == Event::kGone) return {enabled ? State::kWaiting : State::kDisabled};
      break;
    case State::kDisabled:
      if (event == Event::kEnable) return {State::kWaiting};
      break;
  }
  return {state};  // Any other event leaves the state unchanged.
}

}  // namespace drover::lifecycle
