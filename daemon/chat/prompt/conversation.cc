#include "daemon/chat/prompt/conversation.h"

#include <algorithm>
#include <list>

#include "lib/errors/failure.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

using Messages = std::vector<v1::Message>;

jinja::Value Untrusted(std::string_view text) { return jinja::Text(text, /*untrusted=*/true); }

void AppendParagraph(v1::Message& message, const std::string& more) {
  absl::StrAppend(message.mutable_content(),
                  message.content().empty() || more.empty() ? "" : "\n\n", more);
}

void MergeSystemMessages(Messages& messages) {
  const auto is_system = [](const v1::Message& message) { return message.role() == "system"; };
  if (std::ranges::none_of(messages, is_system)) return;
  v1::Message merged;
  merged.set_role("system");
  for (const v1::Message& message : messages) {
    if (is_system(message)) AppendParagraph(merged, message.content());
  }
  std::erase_if(messages, is_system);
  messages.insert(messages.begin(), std::move(merged));
}

Messages Arranged(Messages messages, const TemplateTraits& traits) {
  for (v1::Message& message : messages) {
    if (message.role() == "developer" && !traits.has_developer) message.set_role("system");
  }
  if (!traits.has_system || !traits.has_late_system) MergeSystemMessages(messages);
  Messages arranged;
  for (v1::Message& message : messages) {
    const bool folds = !traits.has_system && arranged.size() == 1 &&
                       messages[0].role() == "system" && &message == &messages[1];
    const bool repeats = !arranged.empty() && arranged.back().role() == message.role() &&
                         message.role() != "tool" && message.tool_calls().empty() &&
                         arranged.back().tool_calls().empty();
    if (repeats && (folds || !traits.has_repeats)) {
      AppendParagraph(arranged.back(), message.content());
      continue;
    }
    arranged.push_back(message);
    if (message.role() == "system" && !traits.has_system) arranged.back().set_role("user");
  }
  return arranged;
}

// Converts messages to template values. Gives an id to each tool call that lacks one, and gives
// each tool result the id and name of its call.
class MessageWriter {
 public:
  explicit MessageWriter(const TemplateTraits& traits) : traits_(traits) {}

  absl::StatusOr<jinja::Value> Write(const v1::Message& message) {
    jinja::Value content = Untrusted(message.content());
    if (traits_.wants_parts)
      content = jinja::Items{jinja::Entries{{"type", "text"}, {"text", content}}};
    jinja::Entries entries = {{"role", jinja::Text(message.role())}, {"content", content}};
    if (!message.reasoning().empty())
      entries.emplace_back(jinja::Text(traits_.reasoning_key), Untrusted(message.reasoning()));
    if (message.role() == "tool") AddAnsweredCall(message, entries);
    if (message.tool_calls().empty()) return entries;

    unanswered_.clear();
    jinja::Items calls;
    for (v1::ToolCall call : message.tool_calls()) {
      ASSIGN_OR_RETURN(const OrderedJson parsed,
                       ParseObject(call.arguments(), "the arguments of a tool call"));
      if (call.id().empty()) call.set_id(ToolCallId(++made_ids_));
      const jinja::Value arguments = !traits_.wants_text_arguments
                                         ? UntrustedValue(parsed)
                                         : Untrusted(parsed.empty() ? "{}" : call.arguments());
      calls.emplace_back(jinja::Entries{
          {"id", Untrusted(call.id())},
          {"type", "function"},
          {"function",
           jinja::Entries{{"name", Untrusted(call.name())}, {"arguments", arguments}}}});
      unanswered_.push_back(std::move(call));
    }
    entries.emplace_back("tool_calls", std::move(calls));
    return entries;
  }

 private:
  void AddAnsweredCall(const v1::Message& result, jinja::Entries& entries) {
    const std::string& id = result.tool_call_id();
    const auto call =
        id.empty() ? unanswered_.begin() : std::ranges::find(unanswered_, id, &v1::ToolCall::id);
    const bool known = call != unanswered_.end();
    entries.emplace_back("tool_call_id", Untrusted(known        ? call->id()
                                                   : id.empty() ? ToolCallId(0)
                                                                : id));
    if (known || !result.name().empty())
      entries.emplace_back("name", Untrusted(known ? call->name() : result.name()));
    if (known) unanswered_.erase(call);
  }

  const TemplateTraits& traits_;
  std::list<v1::ToolCall> unanswered_;
  uint64_t made_ids_ = 0;
};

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
                                           const TemplateTraits& traits) {
  MessageWriter writer(traits);
  jinja::Items messages;
  for (const v1::Message& message : Arranged(conversation.messages, traits)) {
    ASSIGN_OR_RETURN(messages.emplace_back(), writer.Write(message));
  }
  jinja::Items tools;
  for (const Tool& tool : conversation.tools) {
    jinja::Entries function = {{"name", Untrusted(tool.name)}};
    if (!tool.description.empty() || traits.wants_descriptions)
      function.emplace_back("description", Untrusted(tool.description));
    function.emplace_back("parameters", UntrustedValue(tool.parameters));
    tools.emplace_back(jinja::Entries{{"type", "function"}, {"function", std::move(function)}});
  }
  jinja::Entries variables = {{"messages", std::move(messages)},
                              {"tools", tools.empty() ? jinja::Value::None() : jinja::Value(tools)},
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
