#include "lib/text/reasoning.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "lib/text/markers.h"

namespace drover {

ReasoningTracker::ReasoningTracker(std::string open, std::string close, bool opened)
    : open_(std::move(open)),
      close_(std::move(close)),
      phase_(close_.empty() ? Phase::kAnswer
             : opened       ? Phase::kReasoning
                            : Phase::kUndecided) {}

void ReasoningTracker::Push(std::string_view text) {
  if (phase_ == Phase::kAnswer) return;
  const bool was_reasoning = in_reasoning();
  held_ += text;
  if (!was_reasoning) {
    absl::StripLeadingAsciiWhitespace(&held_);
    if (!held_.starts_with(open_)) {
      if (!open_.starts_with(held_)) phase_ = Phase::kAnswer;
      return;
    }
    held_.erase(0, open_.size());
  }
  held_.erase(0, MarkerStart(held_, close_));
  phase_ = held_.starts_with(close_) ? Phase::kAnswer : Phase::kReasoning;
  if (was_reasoning && in_reasoning()) ++tokens_;
}

}  // namespace drover
