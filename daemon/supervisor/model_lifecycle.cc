#include "daemon/supervisor/model_lifecycle.h"

namespace drover::model_lifecycle {

State Next(State state, Event event) {
  if (event == Event::kWorkerGone) return State::kAbsent;
  switch (state) {
    case State::kAbsent:
      if (event == Event::kLoadSent) return State::kLoading;
      break;
    case State::kLoading:
      if (event == Event::kLoaded) return State::kProbing;
      if (event == Event::kLoadFailed) return State::kAbsent;
      if (event == Event::kEvict) return State::kStaleLoading;
      break;
    case State::kProbing:
      if (event == Event::kProbed) return State::kReady;
      if (event == Event::kEvict) return State::kStaleProbing;
      break;
    case State::kReady:
      if (event == Event::kEvict) return State::kDraining;
      break;
    case State::kStaleLoading:
      if (event == Event::kLoaded) return State::kDraining;
      if (event == Event::kLoadFailed) return State::kAbsent;
      break;
    case State::kStaleProbing:
      if (event == Event::kProbed) return State::kDraining;
      break;
    case State::kDraining:
      if (event == Event::kUnloadSent) return State::kUnloading;
      break;
    case State::kUnloading:
      if (event == Event::kUnloaded) return State::kAbsent;
      break;
  }
  return state;  // Any other event leaves the state unchanged.
}

bool InTransition(State state) {
  return state != State::kAbsent && state != State::kReady && state != State::kDraining;
}

bool IsLeaving(State state) {
  return state != State::kAbsent && Next(state, Event::kEvict) == state;
}

}  // namespace drover::model_lifecycle
