#include "daemon/chat/prompt/template_traits.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace drover {
namespace {

void LearnRoles(const TemplateProbe& probe, TemplateTraits& traits) {
  const auto keeps = [&](const std::vector<std::string_view>& roles, const TemplateTraits& tried) {
    const std::string text = probe.render(ProbeTurns(roles), tried);
    for (size_t i = 0; i < roles.size(); ++i) {
      if (!absl::StrContains(text, Sentinel(i))) return false;
    }
    return true;
  };
  traits.has_developer = probe.mentions("'developer'") || probe.mentions("\"developer\"");
  traits.wants_parts = !keeps({"user"}, {}) && keeps({"user"}, {.wants_parts = true});
  traits.wants_tool_list = !keeps({"user"}, traits) && keeps({"user"}, {.wants_tool_list = true});
  const TemplateTraits plain = traits;
  if (!keeps({"user"}, plain)) return;
  traits.has_system = keeps({"system", "user"}, plain);
  traits.has_late_system = keeps({"system", "system", "user"}, plain) &&
                           keeps({"system", "user", "assistant", "system", "user"}, plain);
  traits.has_developer =
      traits.has_developer && keeps({"developer", "user"}, plain) &&
      keeps({"system", "developer", "user", "assistant", "developer", "user"}, plain);
  traits.has_repeats = keeps({"user", "user"}, plain);
}

// A probe in which each call is followed by its result.
Conversation WithResults(const std::vector<OrderedJson>& arguments) {
  Conversation conversation = ProbeCalls(arguments);
  for (size_t i = 0; i < arguments.size(); ++i)
    conversation.messages.push_back(MakeMessage("tool", Sentinel(2 + i)));
  return conversation;
}

// Finds the form of a message in which the template writes its call. Returns false if there is
// none.
bool LearnCallInput(const TemplateProbe& probe, const Conversation& called,
                    TemplateTraits& traits) {
  for (const bool null_content : {false, true}) {
    for (const bool as_text : {false, true}) {
      TemplateTraits tried = traits;
      tried.wants_null_content = null_content;
      tried.wants_text_arguments = as_text;
      const std::string text = probe.render(called, tried);
      // A Python dict means that the template expected the arguments as JSON text.
      if (!absl::StrContains(text, kProbeText) ||
          absl::StrContains(text, absl::StrCat("{'", kProbeKey, "': '", kProbeText)))
        continue;
      traits = tried;
      return true;
    }
  }
  return false;
}

void LearnCalls(const TemplateProbe& probe, const Conversation& called, TemplateTraits& traits) {
  const auto shows = [&](const Conversation& conversation, std::string_view text) {
    return absl::StrContains(probe.render(conversation, traits), text);
  };
  traits.has_parallel_calls =
      shows(WithResults({{{kProbeKey, "DroverFirst"}}, {{kProbeKey, kProbeText}}}), kProbeText);
  Conversation changed = called;
  changed.messages[1].set_content(Sentinel(1));
  traits.has_text_with_calls = shows(changed, kProbeText);
  changed = called;
  changed.messages[1].mutable_tool_calls(0)->set_id("call_from-another-provider");
  if (!shows(changed, kProbeText)) traits.call_ids = CallIds::kShort;
  changed = called;
  changed.messages.erase(changed.messages.begin() + 1);
  traits.has_lone_results = shows(changed, Sentinel(2));
  changed = called;
  changed.messages.insert(changed.messages.begin(), MakeMessage("system", "DroverSystem"));
  traits.has_system_before_results = shows(changed, "DroverSystem");
  // Some templates write the id where others write the name, or number their calls by name.
  const std::string call = TextBetween(probe.render(called, traits), Sentinel(0), kProbeText);
  if (!absl::StrContains(call, kProbeName) ||
      absl::StrContains(call, absl::StrCat("functions.", kProbeName, ":0")))
    traits.call_ids = CallIds::kNamed;
}

void LearnTools(const TemplateProbe& probe, TemplateTraits& traits) {
  const Conversation called = WithResults({{{kProbeKey, kProbeText}}});
  Conversation asked = called;
  asked.messages.resize(1);
  const bool shows_tools =
      absl::StrContains(probe.render(asked, traits), called.tools[0].description);
  asked.tools[0].description.clear();
  traits.wants_descriptions = shows_tools && probe.render(asked, traits).empty();
  traits.transcribed.tools = !shows_tools;
  const bool writes_calls = LearnCallInput(probe, called, traits);
  if (writes_calls) LearnCalls(probe, called, traits);
  traits.transcribed.calls = !writes_calls;
  // Many templates print any role, though their model has never seen a tool's result in it. Others
  // make a result a message of the user's, with nothing to tell the two apart.
  const std::string with_result = probe.render(called, traits);
  Conversation as_user = called;
  as_user.messages.back().set_role("user");
  traits.transcribed.results = !(shows_tools || writes_calls) ||
                               !absl::StrContains(with_result, Sentinel(2)) ||
                               (!writes_calls && with_result == probe.render(as_user, traits));
}

void LearnReasoningKey(const TemplateProbe& probe, TemplateTraits& traits) {
  for (Conversation conversation :
       {ProbeTurns({"user", "assistant"}), ProbeCalls({OrderedJson::object()})}) {
    conversation.messages[1].set_reasoning(kProbeThought);
    conversation.arguments["add_generation_prompt"] = false;
    for (const char* key : {"reasoning_content", "thinking", "reasoning", "tool_plan"}) {
      TemplateTraits tried = traits;
      tried.reasoning_key = key;
      if (!absl::StrContains(probe.render(conversation, tried), kProbeThought)) continue;
      traits = tried;
      return;
    }
  }
}

}  // namespace

std::string Sentinel(size_t index) { return absl::StrCat("DroverText", index); }

Conversation ProbeTurns(const std::vector<std::string_view>& roles) {
  Conversation conversation;
  for (const std::string_view role : roles)
    conversation.messages.push_back(MakeMessage(role, Sentinel(conversation.messages.size())));
  return conversation;
}

Conversation ProbeCalls(const std::vector<OrderedJson>& arguments) {
  Conversation conversation = ProbeTurns({"user", "assistant"});
  const OrderedJson property = {{"type", "string"}, {"description", "A key."}};
  conversation.tools.push_back({std::string(kProbeName),
                                "DroverDescription",
                                {{"type", "object"},
                                 {"properties", {{kProbeKey, property}}},
                                 {"required", OrderedJson::array({kProbeKey})}}});
  v1::Message& turn = conversation.messages[1];
  turn.clear_content();
  for (const OrderedJson& one : arguments) {
    const auto letter = static_cast<char>('A' + turn.tool_calls_size());
    v1::ToolCall& call = *turn.add_tool_calls();
    call.set_id(std::string(kProbeId) + letter);
    call.set_name(kProbeName);
    call.set_arguments(one.dump());
  }
  return conversation;
}

std::string TextBetween(std::string_view text, std::string_view first, std::string_view second) {
  const size_t start = text.find(first);
  if (start == std::string::npos) return "";
  text.remove_prefix(start + first.size());
  const size_t end = text.find(second);
  return end == std::string::npos ? "" : std::string(text.substr(0, end));
}

TemplateTraits LearnTraits(const TemplateProbe& probe) {
  TemplateTraits traits;
  LearnRoles(probe, traits);
  LearnTools(probe, traits);
  LearnReasoningKey(probe, traits);
  return traits;
}

}  // namespace drover
