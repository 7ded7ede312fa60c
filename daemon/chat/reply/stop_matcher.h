#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace drover {

// Streams text through up to the first stop string, holding back any text that could be the start
// of one.
//
// The match that starts earliest wins, and then the shortest, however the text is split across
// calls. So a complete match waits while a longer stop string that started earlier could still
// complete.
class StopMatcher {
 public:
  explicit StopMatcher(const std::vector<std::string>& stops);

  // Each returns the text that is now known to come before any stop.
  std::string Push(std::string_view text);
  std::string Flush();

  // The stop that ended the text, or null.
  const std::string* matched() const {
    return ended_ && match_ ? &stops_[match_->stop].text : nullptr;
  }

 private:
  // Matched with Knuth-Morris-Pratt, so the cost per byte does not depend on the string's length.
  struct Stop {
    std::string text;
    std::vector<uint32_t> fallback;
    size_t progress = 0;

    void Advance(char byte);
  };
  struct Match {
    size_t start;  // An offset into held_.
    size_t stop;
  };

  std::vector<Stop> stops_;
  std::string held_;
  std::optional<Match> match_;
  bool ended_ = false;
};

}  // namespace drover
