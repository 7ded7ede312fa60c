#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "daemon/chat/jinja/value.h"
#include "daemon/chat/prompt/transcript.h"

namespace drover {

inline constexpr auto kRoles =
    std::to_array<std::string_view>({"system", "developer", "user", "assistant", "tool"});

struct Conversation {
  std::vector<v1::Message>
      messages;  // Each role is one of kRoles, so a template may safely build a marker from it.
  std::vector<Tool> tools;
  OrderedJson arguments = OrderedJson::object();  // More variables for the template.
  bool continues = false;  // The reply continues the last message, which is the assistant's.
};

// The input that a chat template accepts. With the defaults, a conversation is passed unchanged.
struct TemplateTraits {
  bool wants_parts = false;  // Content as a list of typed parts.
  bool has_system = true;
  bool has_late_system = true;
  bool has_system_before_results = true;  // Keeps it if the last message is a result.
  bool has_developer = true;
  bool has_repeats = true;            // Accepts two consecutive messages of one role.
  bool wants_text_arguments = false;  // A tool call's arguments as JSON text.
  bool wants_descriptions = false;    // Every tool needs a description, even an empty one.
  bool wants_null_content = false;    // Beside tool calls, content must be None.
  bool has_text_with_calls = true;    // A message with content keeps its calls.
  bool has_parallel_calls = true;
  bool has_lone_results = true;    // Keeps a result that follows no call.
  bool wants_tool_list = false;    // Without tools, `tools` must be an empty list and not None.
  bool wants_alternation = false;  // See Alternating().
  CallIds call_ids = CallIds::kAny;
  Transcription transcribed;
  std::string reasoning_key = "reasoning_content";
};

// The template variables for a conversation, adapted to the template's traits. All text from the
// request is marked as untrusted (see jinja::Text). `format` spells the calls that are transcribed.
//
// An image is a mark in its message's text. But with `image_parts`, one in a user's message is a
// part of the type "image", and its number is added to that list.
absl::StatusOr<jinja::Entries> VariablesOf(const Conversation& conversation,
                                           const TemplateTraits& traits,
                                           const v1::ReplyFormat& format,
                                           std::vector<int>* image_parts = nullptr);

jinja::Value UntrustedValue(const OrderedJson& json);

v1::Message MakeMessage(std::string_view role, std::string_view content);

// A word that appears nowhere in the conversation, and that no template will escape.
std::string UnusedWord(const Conversation& conversation);

}  // namespace drover
