#include "worker/llama/cache/checkpoint_pacer.h"

#include <algorithm>

namespace drover {

bool CheckpointPacer::IsDueAfterPrefill(size_t tokens, size_t unsaved) {
  return unsaved >= std::max<size_t>(32, tokens / 8);
}

bool CheckpointPacer::IsDue(size_t tokens, absl::Duration work, bool prefilling) const {
  // The part of the time that checkpoints may take. During a prefill they delay the first token.
  const double share = prefilling ? 0.005 : 0.03;
  // Less work than this is redone about as fast as a worker restarts.
  constexpr absl::Duration kLeastWork = absl::Seconds(1);
  const absl::Duration cost = time_ * (static_cast<double>(tokens) / std::max(tokens_, 1.0));
  return work >= kLeastWork && work * share >= cost;
}

void CheckpointPacer::OnTimed(size_t tokens, absl::Duration time) {
  time_ = time_ / 2 + time;
  tokens_ = tokens_ / 2 + static_cast<double>(tokens);
}

}  // namespace drover
