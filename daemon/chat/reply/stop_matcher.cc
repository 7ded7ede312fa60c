#include "daemon/chat/reply/stop_matcher.h"

#include <algorithm>
#include <utility>

namespace drover {

void StopMatcher::Stop::Advance(char byte) {
  while (progress > 0 && text[progress] != byte) progress = fallback[progress - 1];
  if (text[progress] == byte) ++progress;
}

StopMatcher::StopMatcher(const std::vector<std::string>& stops) {
  for (const std::string& text : stops) {
    Stop& stop = stops_.emplace_back(Stop{.text = text, .fallback = {0}});
    for (size_t i = 1; i < text.size(); ++i) {
      stop.Advance(text[i]);
      stop.fallback.push_back(stop.progress);
    }
    stop.progress = 0;
  }
}

std::string StopMatcher::Push(std::string_view text) {
  if (ended_ || text.empty()) return "";
  size_t open = 0;  // Where the earliest incomplete match starts.
  for (const char byte : text) {
    held_ += byte;
    open = held_.size();
    for (size_t i = 0; i < stops_.size(); ++i) {
      Stop& stop = stops_[i];
      stop.Advance(byte);
      if (stop.progress == stop.text.size()) {
        const size_t start = held_.size() - stop.progress;
        if (!match_ || start < match_->start) match_ = {start, i};
        stop.progress = stop.fallback.back();
      }
      open = std::min(open, held_.size() - stop.progress);
    }
    if (match_ && match_->start <= open) return Flush();
  }
  std::string released = held_.substr(0, open);
  held_.erase(0, open);
  if (match_) match_->start -= open;
  return released;
}

std::string StopMatcher::Flush() {
  if (ended_) return "";
  ended_ = match_.has_value();
  if (match_) held_.resize(match_->start);
  return std::exchange(held_, {});
}

}  // namespace drover
