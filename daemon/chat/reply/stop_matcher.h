#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace drover {

// Passes text on up to the first stop string, holding back what may yet become one.
//
// The match that starts earliest wins, and of those the shortest, however the text is cut. So a
// complete match waits while a longer stop that started before it could still complete.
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
  // Knuth-Morris-Pratt, so each byte costs the same for any stop.
  struct Stop {
    std::string text;
    std::vector<uint32_t> fallback;
    size_t progress = 0;

    void Advance(char byte);
  };
  struct Match {
    size_t start;  // In held_.
    size_t stop;
  };

  std::vector<Stop> stops_;
  std::string held_;
  std::optional<Match> match_;
  bool ended_ = false;
};

}  // namespace drover
