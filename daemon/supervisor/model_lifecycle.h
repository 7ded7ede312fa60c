// The state machine of one model on one worker.
#pragma once

namespace drover::model_lifecycle {

enum class State {
  kAbsent,
  kLoading,
  kProbing,  // Loaded, and running its first test decode.
  kReady,    // The only state that takes requests.
  // Evicted during one of those two steps. A step cannot be interrupted, so its result is awaited
  // and thrown away.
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
  kEvict,  // It was removed, changed or idle, or its memory is needed.
  kUnloadSent,
  kUnloaded,
  kWorkerGone,
};

State Next(State state, Event event);

// The worker is loading, first probing or unloading it. It does that for one model at a time.
bool InTransition(State state);
// It holds memory now, and will give it back.
bool IsLeaving(State state);

}  // namespace drover::model_lifecycle
