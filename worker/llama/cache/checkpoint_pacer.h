#pragma once

#include <cstddef>

#include "absl/time/time.h"

namespace drover {

// Decides when a running sequence gets a checkpoint. Each one copies the whole sequence, so a long
// sequence gets them less often.
class CheckpointPacer {
 public:
  // Whether a sequence of `tokens` gets one as its prefill ends. `unsaved` of them were in no
  // checkpoint when it started.
  static bool IsDueAfterPrefill(size_t tokens, size_t unsaved);

  // `work` is the sequence's share of the time of the steps since its last checkpoint.
  bool IsDue(size_t tokens, absl::Duration work, bool prefilling) const;

  void OnTimed(size_t tokens, absl::Duration time);

 private:
  // Both sums decay, so that the estimate follows the latest checkpoints.
  absl::Duration time_;
  double tokens_ = 0;
};

}  // namespace drover
