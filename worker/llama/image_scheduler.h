#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "worker/llama/scheduler.h"

namespace drover {

// Decides what a step does for the sequences whose prefill has reached an image: it prefills a run
// whose embedding is there, or else lets the encoder work on one.
class ImageScheduler {
 public:
  struct Choice {
    Sequence* sequence;  // Has the run's `embedding`, or else must have it encoded.
    const ImageRun* run;
  };

  // All must outlive this object.
  ImageScheduler(const SlotCache& cache, const Scheduler& text, ImageEncoder& encoder)
      : cache_(cache), text_(text), encoder_(encoder) {}

  // `sequences` are in order of arrival, and have been through Scheduler::Plan() in this step.
  std::optional<Choice> Choose(std::vector<Sequence>& sequences);

 private:
  const SlotCache& cache_;
  const Scheduler& text_;
  ImageEncoder& encoder_;
  bool encoding_first_ = false;
  bool shortest_first_ = false;
};

}  // namespace drover
