#include "daemon/chat/prompt/flatten.h"

#include <algorithm>
#include <array>
#include <set>
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "lib/text/utf8.h"

namespace drover {

std::string WithMarkersEscaped(std::string_view text, const std::vector<std::string>& more) {
  std::string clean = absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
  std::erase_if(clean, [](char c) { return absl::ascii_iscntrl(c) && c != '\n' && c != '\t'; });
  std::vector<std::string_view> markers = {"<|",
                                           "<｜",
                                           "<s>",
                                           "</s>",
                                           "<bos>",
                                           "<eos>",
                                           "<start_of_turn>",
                                           "<end_of_turn>",
                                           "<turn|>",
                                           "[INST]",
                                           "[/INST]",
                                           "<think>",
                                           "</think>"};
  markers.insert(markers.end(), more.begin(), more.end());
  std::array<bool, 256> starts{};
  for (const std::string_view marker : markers) starts[static_cast<uint8_t>(marker[0])] = true;
  std::string out;
  for (std::string_view rest = clean; !rest.empty();) {
    const bool marker =
        starts[static_cast<uint8_t>(rest[0])] &&
        std::ranges::any_of(markers, [&](std::string_view one) { return rest.starts_with(one); });
    const size_t size = FirstChar(rest).size;
    out.append(rest.substr(0, size)).append(marker ? " " : "");
    rest.remove_prefix(size);
  }
  return out;
}

std::vector<std::string> TagsOf(std::string_view chat_template) {
  std::set<std::string> tags;
  for (size_t at = 0; (at = chat_template.find_first_of("<[", at)) != std::string_view::npos;
       ++at) {
    const bool square = chat_template[at] == '[';
    const std::string_view rest = chat_template.substr(at + 1, 40);
    const std::string_view name = rest.substr(0, rest.find(square ? ']' : '>'));
    // In square brackets, anything else is the template's own code.
    const auto fits = [&](char c) {
      return absl::ascii_isupper(c) || c == '_' || c == '/' ||
             (!square && (absl::ascii_islower(c) || c == '|'));
    };
    if (name.size() < rest.size() && !name.empty() && std::ranges::all_of(name, fits))
      tags.emplace(chat_template.substr(at, name.size() + 2));
  }
  return {tags.begin(), tags.end()};
}

std::string Flattened(std::span<const v1::Message> messages) {
  if (messages.size() == 1 && messages[0].role() == "user") return messages[0].content();
  std::string text;
  for (const v1::Message& message : messages) {
    std::string role = message.role() == "developer" ? "system" : message.role();
    role[0] = absl::ascii_toupper(role[0]);
    absl::StrAppend(&text, role, ": ", message.content());
    for (const v1::ToolCall& call : message.tool_calls())
      absl::StrAppend(&text, " ", call.name(), "(", call.arguments(), ")");
    text += '\n';
  }
  return text + "Assistant:";
}

}  // namespace drover
