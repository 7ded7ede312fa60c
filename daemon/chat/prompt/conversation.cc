#include "daemon/chat/prompt/conversation.h"

#include <algorithm>

#include "daemon/chat/prompt/image_marks.h"
#include "daemon/chat/tools/call_writer.h"
#include "lib/errors/failure.h"

namespace drover {
namespace {

jinja::Value Untrusted(std::string_view text) { return jinja::Text(text, /*untrusted=*/true); }

History Arranged(const Conversation& conversation, const TemplateTraits& traits,
                 const v1::ReplyFormat& format) {
  History history = ReadHistory(conversation.messages);
  // Some templates take the first turn for the user's without a check, and lose its calls.
  const auto first =
      std::ranges::find_if(history, [](const ChatTurn& turn) { return turn.role != "system"; });
  if (traits.wants_alternation || (first != history.end() && !first->calls.empty()))
    history = Alternating(std::move(history));
  if (!traits.has_parallel_calls) history = WithOneCallEach(std::move(history));
  RenameCalls(traits.call_ids, history);
  history = Transcribed(std::move(history), conversation.tools, format, traits.transcribed);
  bool after_call = false;
  for (ChatTurn& turn : history) {
    if (turn.role != "tool") after_call = !turn.calls.empty();
    if (turn.role == "tool" && !after_call && !traits.has_lone_results) turn.role = "user";
    if (turn.role == "developer" && !traits.has_developer) turn.role = "system";
    if (!turn.calls.empty() && !traits.has_text_with_calls) turn.content = {};
  }
  const bool has_system = traits.has_system && (traits.has_system_before_results ||
                                                history.empty() || history.back().role != "tool");
  if (!has_system || !traits.has_late_system) MergeSystemTurns(history);
  if (!has_system && !history.empty() && history[0].role == "system") {
    history[0].role = "user";
    if (history.size() > 1 && history[1].role == "user") {
      history[0].Append(history[1].content);
      history.erase(history.begin() + 1);
    }
  }
  return traits.has_repeats ? history : WithoutRepeats(std::move(history));
}

jinja::Value TextPart(const jinja::Text& text) {
  return jinja::Entries{{"type", "text"}, {"text", text}};
}

jinja::Value ContentValue(const ChatTurn& turn, const TemplateTraits& traits,
                          std::vector<int>* image_parts) {
  if (image_parts != nullptr && turn.role == "user") {
    const size_t before = image_parts->size();
    jinja::Items parts;
    for (const auto& [text, image] : SplitAtImages(turn.content)) {
      parts.push_back(image ? jinja::Value(jinja::Entries{{"type", "image"}}) : TextPart(text));
      if (image) image_parts->push_back(*image);
    }
    if (image_parts->size() > before) return parts;
  }
  if (traits.wants_parts) return jinja::Items{TextPart(turn.content)};
  return turn.content;
}

jinja::Value MessageValue(const ChatTurn& turn, const TemplateTraits& traits,
                          std::vector<int>* image_parts) {
  jinja::Value content = ContentValue(turn, traits, image_parts);
  if (traits.wants_null_content && !turn.calls.empty() && turn.content.empty())
    content = jinja::Value::None();
  jinja::Entries entries = {{"role", jinja::Text(turn.role)}, {"content", content}};
  if (!turn.reasoning.empty())
    entries.emplace_back(jinja::Text(traits.reasoning_key), Untrusted(turn.reasoning));
  if (turn.role == "tool") entries.emplace_back("tool_call_id", Untrusted(turn.call_id));
  if (!turn.name.empty()) entries.emplace_back("name", Untrusted(turn.name));
  jinja::Items calls;
  for (const PastCall& call : turn.calls) {
    const jinja::Value arguments = traits.wants_text_arguments
                                       ? Untrusted(SpacedJson(call.arguments))
                                       : UntrustedValue(call.arguments);
    calls.emplace_back(jinja::Entries{
        {"id", Untrusted(call.id)},
        {"type", "function"},
        {"function", jinja::Entries{{"name", Untrusted(call.name)}, {"arguments", arguments}}}});
  }
  if (!calls.empty()) entries.emplace_back("tool_calls", std::move(calls));
  return entries;
}

}  // namespace

v1::Message MakeMessage(std::string_view role, std::string_view content) {
  v1::Message message;
  message.set_role(role);
  message.set_content(content);
  return message;
}

std::string UnusedWord(const Conversation& conversation) {
  std::string all = conversation.arguments.dump();
  for (const v1::Message& message : conversation.messages) all += message.SerializeAsString();
  for (const Tool& tool : conversation.tools)
    absl::StrAppend(&all, tool.name, tool.description, tool.parameters.dump());
  // It is impractical to craft a text that contains its own hash.
  return absl::StrCat("Drover", std::hash<std::string>()(all), "x");
}

jinja::Value UntrustedValue(const OrderedJson& json) {
  if (json.is_string()) return Untrusted(json.get_ref<const std::string&>());
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer() && (!json.is_number_unsigned() || json.get<uint64_t>() <= INT64_MAX))
    return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_array()) {
    jinja::Items items;
    for (const OrderedJson& item : json) items.push_back(UntrustedValue(item));
    return items;
  }
  if (!json.is_object()) return jinja::Value::None();
  jinja::Entries entries;
  for (const auto& [key, value] : json.items())
    entries.emplace_back(Untrusted(key), UntrustedValue(value));
  return entries;
}

absl::StatusOr<jinja::Entries> VariablesOf(const Conversation& conversation,
                                           const TemplateTraits& traits,
                                           const v1::ReplyFormat& format,
                                           std::vector<int>* image_parts) {
  jinja::Items messages;
  for (const ChatTurn& turn : Arranged(conversation, traits, format))
    messages.push_back(MessageValue(turn, traits, image_parts));
  jinja::Items tools;
  for (const Tool& tool : conversation.tools) {
    if (!traits.transcribed.tools)
      tools.push_back(UntrustedValue(ToolJson(tool, traits.wants_descriptions)));
  }
  jinja::Entries variables = {
      {"messages", std::move(messages)},
      {"tools",
       tools.empty() && !traits.wants_tool_list ? jinja::Value::None() : jinja::Value(tools)},
      {"documents", jinja::Value::None()},
      {"add_generation_prompt", true}};
  for (const auto& [name, value] : conversation.arguments.items()) {
    if (name == "messages" || name == "tools") {
      return BadParam("template_arguments", "cannot set \"", name,
                      "\"; the request has a field for it");
    }
    variables.emplace_back(jinja::Text(name), UntrustedValue(value));
  }
  return variables;
}

}  // namespace drover
