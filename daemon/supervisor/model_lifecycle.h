// The state machine of one model on one worker.
#pragma once

namespace drover::model_lifecycle {

enum class State {
  kAbsent,
  kLoading,
  kProbing,  // Loaded, and running its first test decode.
  kReady,    // The only state that takes requests.
  // Evicted while loading or probing. Neither can be interrupted, so the result is awaited and then
  // discarded.
  kStaleLoading,
  kStaleProbing,
  kDraining,  // Evicted. It is unloaded when its calls have ended.
  kUnloading,
};

enum class Event {
  kLoadSent,
  kLoaded,
  kLoadFailed,
  kProbed,
  kEvict,  // The model was removed, reconfigured or idle too long, or another needs its memory.
  kUnloadSent,
  kUnloaded,
  kWorkerGone,
};

State Next(State state, Event event);

// Whether the worker is loading the model, running its first probe (test decode) or unloading it. A
// worker has at most one model in transition at a time.
bool InTransition(State state);
// Whether the model has been evicted but still holds memory.
bool IsLeaving(State state);

}  // namespace drover::model_lifecycle
