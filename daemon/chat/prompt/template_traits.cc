#include "daemon/chat/prompt/template_traits.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace drover {
namespace {

constexpr std::string_view kProbeTool = "drover_probe";
constexpr std::string_view kThought = "DroverThought";

std::string Sentinel(size_t index) { return absl::StrCat("DroverText", index); }

// Each message's text is its sentinel.
Conversation Turns(const std::vector<std::string_view>& roles) {
  Conversation conversation;
  for (const std::string_view role : roles) {
    const std::string text = Sentinel(conversation.messages.size());
    conversation.messages.emplace_back().set_role(role);
    conversation.messages.back().set_content(text);
  }
  return conversation;
}

Conversation ToolTurns() {
  Conversation conversation = Turns({"user", "assistant", "tool"});
  const OrderedJson parameters = OrderedJson::parse(
      R"({"type": "object", "properties": {"key": {"type": "string", "description": "A key."}}, "required": ["key"]})");
  conversation.tools.push_back({std::string(kProbeTool), "DroverDescription", parameters});
  conversation.messages[1].clear_content();
  v1::ToolCall& call = *conversation.messages[1].add_tool_calls();
  call.set_name(kProbeTool);
  call.set_arguments(absl::StrCat(R"({"key": ")", Sentinel(1), "\"}"));
  return conversation;
}

// The text between `first` and `second`. Empty unless `text` has both, in that order.
std::string Between(const std::string& text, std::string_view first, std::string_view second) {
  const size_t start = text.find(first);
  const size_t end = text.find(second, start);
  return end == std::string::npos ? ""
                                  : text.substr(start + first.size(), end - start - first.size());
}

void LearnRoles(const TryRender& render, bool names_developer, TemplateTraits& traits) {
  const auto keeps = [&](const std::vector<std::string_view>& roles, const TemplateTraits& tried) {
    const std::string text = render(Turns(roles), tried);
    for (size_t i = 0; i < roles.size(); ++i) {
      if (!absl::StrContains(text, Sentinel(i))) return false;
    }
    return true;
  };
  traits.wants_parts = !keeps({"user"}, {}) && keeps({"user"}, {.wants_parts = true});
  const TemplateTraits plain = traits;
  if (!keeps({"user"}, plain)) return;
  traits.has_system = keeps({"system", "user"}, plain);
  traits.has_late_system = keeps({"system", "system", "user"}, plain) &&
                           keeps({"system", "user", "assistant", "system", "user"}, plain);
  traits.has_developer =
      names_developer && keeps({"developer", "user"}, plain) &&
      keeps({"system", "developer", "user", "assistant", "developer", "user"}, plain);
  traits.has_repeats = keeps({"user", "user"}, plain);
}

void LearnTools(const TryRender& render, TemplateAnalysis& learnt) {
  Conversation conversation = ToolTurns();
  TemplateTraits as_text = learnt.traits;
  as_text.wants_text_arguments = true;
  const std::string of_object = render(conversation, learnt.traits);
  // A Python-style dict in the output means that the template expected the arguments as a string.
  if ((!absl::StrContains(of_object, Sentinel(1)) || absl::StrContains(of_object, "{'key': ")) &&
      absl::StrContains(render(conversation, as_text), Sentinel(1))) {
    learnt.traits = as_text;
  }
  const std::string text = render(conversation, learnt.traits);
  if (absl::StrContains(text, conversation.tools[0].description)) {
    learnt.tool_format =
        DetectToolFormat(text.substr(std::min(text.size(), text.find(Sentinel(0)))), kProbeTool);
  }
  if (learnt.tool_format != ToolFormat::kNone)
    learnt.turn_separators += Between(text, Sentinel(1), Sentinel(2));
  conversation.tools[0].description.clear();
  learnt.traits.wants_descriptions = !text.empty() && render(conversation, learnt.traits).empty();
}

void LearnReasoning(const TryRender& render, const std::function<bool(std::string_view)>& mentions,
                    TemplateAnalysis& learnt) {
  Conversation conversation = Turns({"user", "assistant"});
  conversation.messages[1].set_reasoning(kThought);
  conversation.arguments["add_generation_prompt"] = false;
  std::string text;
  for (const char* key : {"reasoning_content", "thinking", "reasoning"}) {
    TemplateTraits tried = learnt.traits;
    tried.reasoning_key = key;
    text = render(conversation, tried);
    if (!absl::StrContains(text, kThought)) continue;
    learnt.traits = tried;
    break;
  }
  // Many templates drop reasoning from the history, and only mention their markers.
  for (const auto& [open, close] : {std::pair("<think>", "</think>"),
                                    {"[THINK]", "[/THINK]"},
                                    {"<|channel>thought", "<channel|>"}}) {
    if (mentions(open) || mentions(close)) {
      learnt.reasoning = {open, close};
      return;
    }
  }
  const std::string close(absl::StripAsciiWhitespace(Between(text, kThought, Sentinel(1))));
  const std::string lead = Between(text, Sentinel(0), kThought);
  const std::string prompt =
      Between(render(Turns({"user"}), learnt.traits) + "\x01", Sentinel(0), "\x01");
  std::string open(absl::StripAsciiWhitespace(
      std::string_view(std::ranges::mismatch(lead, prompt).in1, lead.end())));
  if (close.size() > 2 && close[1] == '/') open = close[0] + close.substr(2);
  if (!open.empty() && !close.empty()) learnt.reasoning = {open, close};
}

}  // namespace

TemplateAnalysis AnalyzeTemplate(const TryRender& render,
                                 const std::function<bool(std::string_view)>& mentions) {
  TemplateAnalysis learnt;
  learnt.traits.has_developer = mentions("'developer'") || mentions("\"developer\"");
  LearnRoles(render, learnt.traits.has_developer, learnt.traits);
  learnt.turn_separators = Between(render(Turns({"user", "assistant", "user"}), learnt.traits),
                                   Sentinel(1), Sentinel(2));
  LearnTools(render, learnt);
  LearnReasoning(render, mentions, learnt);
  return learnt;
}

}  // namespace drover
