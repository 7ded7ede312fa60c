// Learns what input a chat template accepts by rendering small probe conversations, with no
// model-specific code.
#pragma once

#include <functional>
#include <string>

#include "daemon/chat/prompt/conversation.h"

namespace drover {

// A chat template under test.
struct TemplateProbe {
  // Renders a conversation. Empty if the template fails on it.
  std::function<std::string(const Conversation&, const TemplateTraits&)> render;
  // Whether a marker appears in the template's source.
  std::function<bool(std::string_view)> mentions;
  // Whether a marker is one token of the model's vocabulary.
  std::function<bool(std::string_view)> is_token;
};

// The words that stand for a request's text in probes. No template has or escapes them.
inline constexpr std::string_view kProbeName = "drover_probe";
inline constexpr std::string_view kProbeKey = "droverkey";
inline constexpr std::string_view kProbeText = "DroverValue";
inline constexpr std::string_view kProbeThought = "DroverThought";
inline constexpr std::string_view kProbeId = "DroverId";  // With one more letter for each call.
// The content of the message at `index`.
std::string Sentinel(size_t index);

// A conversation whose messages each hold their sentinel.
Conversation ProbeTurns(const std::vector<std::string_view>& roles);
// A user's message and then the assistant's, which has no content and calls the probe tool once for
// each of `arguments`.
Conversation ProbeCalls(const std::vector<OrderedJson>& arguments);

// The text between `first` and `second`. Empty unless `text` has both, in that order.
std::string TextBetween(std::string_view text, std::string_view first, std::string_view second);

TemplateTraits LearnTraits(const TemplateProbe& probe);

}  // namespace drover
