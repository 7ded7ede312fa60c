#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "daemon/chat/jinja/value.h"
#include "daemon/chat/tools/tool.h"

namespace drover {

inline constexpr auto kRoles =
    std::to_array<std::string_view>({"system", "developer", "user", "assistant", "tool"});

struct Conversation {
  std::vector<v1::Message>
      messages;  // Each role is one of kRoles, so a marker may be built from it.
  std::vector<Tool> tools;
  OrderedJson arguments = OrderedJson::object();  // More variables for the template.
};

// What a template takes. The defaults give it a conversation as it is.
struct TemplateTraits {
  bool wants_parts = false;  // Content as a list of typed parts.
  bool has_system = true;
  bool has_late_system = true;
  bool has_developer = true;
  bool has_repeats = true;            // Two messages of one role in a row.
  bool wants_text_arguments = false;  // A call's arguments as JSON text.
  bool wants_descriptions = false;    // Every tool has one, if only an empty one.
  std::string reasoning_key = "reasoning_content";
};

// The template's variables for a conversation, bent to its traits. All of the request's text is
// foreign.
absl::StatusOr<jinja::Entries> VariablesOf(const Conversation& conversation,
                                           const TemplateTraits& traits);

jinja::Value ForeignValue(const OrderedJson& json);

v1::Message MakeMessage(std::string_view role, std::string_view content);

// A word that is nowhere in the conversation, and that no template will escape.
std::string UnusedWord(const Conversation& conversation);

}  // namespace drover
