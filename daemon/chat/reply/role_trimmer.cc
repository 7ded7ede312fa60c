#include "daemon/chat/reply/role_trimmer.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"

namespace drover {

RoleTrimmer::RoleTrimmer()
    : stops_({"\nHuman:", "\nUser:", "<|im_end|>", "<|im_start|>", "<|endoftext|>", "<|end|>",
              "</s>"}) {}

std::string RoleTrimmer::Push(std::string_view text, bool last) {
  if (stage_ == Stage::kBeforeRole) {
    start_ += text;
    text = absl::StripLeadingAsciiWhitespace(start_);
    for (const std::string_view role : {"Human:", "User:", "Assistant:"}) {
      if (absl::ConsumePrefix(&text, role)) break;
      if (role.starts_with(text) && !last) return "";
    }
    stage_ = Stage::kAfterRole;
  }
  std::string kept = stops_.Push(text);
  if (last) kept += stops_.Flush();
  if (stage_ == Stage::kAfterRole) absl::StripLeadingAsciiWhitespace(&kept);
  if (!kept.empty()) stage_ = Stage::kText;

  const size_t solid = absl::StripTrailingAsciiWhitespace(kept).size();
  if (solid == 0) {
    space_ += kept;
    return "";
  }
  return std::exchange(space_, kept.substr(solid)) + kept.substr(0, solid);
}

}  // namespace drover
