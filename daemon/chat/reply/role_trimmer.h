#pragma once

#include <string>
#include <string_view>

#include "daemon/chat/reply/stop_matcher.h"

namespace drover {

// For models that leak role markers: strips one leading role such as "Human:", ends the text at the
// next one, and trims white space from both ends.
class RoleTrimmer {
 public:
  RoleTrimmer();

  // With `last`, nothing is held back.
  std::string Push(std::string_view text, bool last);
  bool ended() const { return stops_.matched() != nullptr; }

 private:
  enum class Stage { kBeforeRole, kAfterRole, kText };

  Stage stage_ = Stage::kBeforeRole;
  std::string start_;
  StopMatcher stops_;
  std::string space_;  // Held until more text follows it.
};

}  // namespace drover
