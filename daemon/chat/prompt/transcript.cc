#include "daemon/chat/prompt/transcript.h"

#include "daemon/chat/tools/call_writer.h"

namespace drover {
namespace {

jinja::Text Instructions(const std::vector<Tool>& tools, const v1::ReplyFormat& format) {
  jinja::Text text(
      "# Tools\n\nYou can call the functions below. Each line describes one, with the JSON Schema "
      "of its arguments.\n<tools>\n");
  for (const Tool& tool : tools)
    text.Append(SpacedJson(ToolJson(tool, false)) + "\n", /*untrusted=*/true);
  text.Append("</tools>\n\nTo call a function, reply with its name and arguments in this form:\n");
  const PastCall example{"", "function_name", {{"parameter", "value"}}};
  text.Append(WriteCalls(format, {&example, 1}));
  text.Append("\n\nYou will then get its result. If you need no function, just answer.");
  return text;
}

}  // namespace

History Transcribed(History history, const std::vector<Tool>& tools, const v1::ReplyFormat& format,
                    Transcription parts) {
  if (parts.tools && !tools.empty()) {
    if (history.empty() || (history[0].role != "system" && history[0].role != "developer"))
      history.insert(history.begin(), {"system"});
    history[0].Append(Instructions(tools, format));
  }
  History written;
  bool after_result = false;
  for (ChatTurn& turn : history) {
    if (parts.calls) turn.Append(WriteCalls(format, std::exchange(turn.calls, {})), "\n");
    const bool result = parts.results && turn.role == "tool";
    if (!result) {
      written.push_back(std::move(turn));
    } else {
      if (!after_result) written.push_back({"user"});
      written.back().Append(jinja::Text("<tool_response>\n"), "\n");
      written.back().content.Append(turn.content);
      written.back().content.Append("\n</tool_response>");
    }
    after_result = result;
  }
  return written;
}

}  // namespace drover
