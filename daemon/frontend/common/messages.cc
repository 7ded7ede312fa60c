#include "daemon/frontend/common/messages.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "daemon/frontend/common/images.h"
#include "lib/text/display.h"

namespace drover {
namespace {

// The text of a part that holds reasoning, as other providers' clients send it back.
std::string ReasoningOf(const BodyField& part) {
  const BodyField inner = part.Either("thinking", "text");
  if (!inner.json().is_array()) return inner.Text();
  std::string text;
  for (const BodyField& piece : inner.Items()) text += piece["text"].Text();
  return text;
}

}  // namespace

void ReadParts(std::span<const BodyField> parts, v1::Message& message, GenerateRequest& request) {
  bool first = message.content().empty() || !message.parts().empty();
  const auto add = [&](const BodyField& text) {
    absl::StrAppend(&LastText(message), std::exchange(first, false) ? "" : "\n", text.Text());
  };
  for (const BodyField& part : parts) {
    if (part.json().is_string()) {
      add(part);
      continue;
    }
    part.Accept({"annotations", "logprobs", "signature", "cache_control"});
    const std::string type = part["type"].Text();
    if (type.empty() || type == "text" || type == "input_text" || type == "output_text") {
      add(part.Required("text"));
    } else if (type == "refusal") {
      add(part.Required("refusal"));
    } else if (type == "document" && part["source"]["type"].json() == "text") {
      for (const BodyField& label : {part["title"], part["context"]}) {
        if (label) add(label);
      }
      part["source"].Accept({"media_type"});
      add(part["source"].Required("data"));
    } else if (type == "thinking" || type == "reasoning" || type == "redacted_thinking") {
      *message.mutable_reasoning() += ReasoningOf(part);
    } else if (type == "image_url" || type == "input_image" || type == "image") {
      AddImage(ReadImagePart(part), part, message, request);
      first = true;
    } else if (!request.media) {
      request.media = {
          absl::StrContains(type, "audio") ? "audio" : "a part of type " + Quoted(type),
          part.name()};
    }
  }
}

void ReadContent(const BodyField& content, v1::Message& message, GenerateRequest& request) {
  if (content.json().is_string()) return ReadParts({&content, 1}, message, request);
  if (content && !content.json().is_array()) return content.Expected("a string or a list of parts");
  ReadParts(content.Items(), message, request);
}

v1::Message& MessageFor(std::string_view role, v1::ChatRequest& chat) {
  if (role != "assistant" || chat.messages().empty() || chat.messages().rbegin()->role() != role)
    chat.add_messages()->set_role(role);
  return *chat.mutable_messages()->rbegin();
}

}  // namespace drover
