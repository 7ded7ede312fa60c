#include "lib/text/reasoning.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"

namespace drover {

size_t SafeBefore(std::string_view text, std::string_view marker) {
  size_t start = text.find(marker);
  if (start == std::string_view::npos) {
    start = text.size() - std::min(text.size(), marker.size());
    while (!marker.starts_with(text.substr(start))) ++start;
  }
  return absl::StripTrailingAsciiWhitespace(text.substr(0, start)).size();
}

ReasoningSplitter::ReasoningSplitter(std::string open, std::string close, bool opened)
    : open_(std::move(open)),
      close_(std::move(close)),
      phase_(close_.empty() ? kAnswer
             : opened       ? kReasoning
                            : kUndecided) {}

ReasoningSplitter::Parts ReasoningSplitter::Push(std::string_view text, bool last) {
  const Phase before = phase_;
  held_ += text;
  std::string_view rest = held_;
  Parts parts;
  if (phase_ == kUndecided) {
    const std::string_view start = absl::StripLeadingAsciiWhitespace(rest);
    if (start.starts_with(open_)) {
      phase_ = kReasoning;
      rest = start.substr(open_.size());
    } else if (last || !open_.starts_with(start)) {
      phase_ = kAnswer;
    }
  }
  if (phase_ == kReasoning) {
    if (!any_reasoning_) rest = absl::StripLeadingAsciiWhitespace(rest);
    const size_t close = rest.find(close_);
    const bool closed = close != std::string_view::npos;
    parts.reasoning = last && !closed ? absl::StripTrailingAsciiWhitespace(rest)
                                      : rest.substr(0, SafeBefore(rest, close_));
    any_reasoning_ = any_reasoning_ || !parts.reasoning.empty();
    rest.remove_prefix(closed ? close + close_.size() : parts.reasoning.size());
    if (closed) phase_ = kClosed;
  }
  if (phase_ == kClosed) {
    rest = absl::StripLeadingAsciiWhitespace(rest);
    if (!rest.empty()) phase_ = kAnswer;
  }
  if (phase_ == kAnswer) parts.answer = std::exchange(rest, {});
  held_.erase(0, held_.size() - rest.size());
  if (before == kReasoning && phase_ == kReasoning && !last) ++tokens_;
  return parts;
}

}  // namespace drover
