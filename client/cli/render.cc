#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "client/cli/output.h"
#include "client/cli/prompt.h"
#include "lib/text/display.h"

namespace drover::cli {
namespace {

// As the lines of a [model.reply_format] table.
std::string FormatLines(const v1::ReplyFormat& format) {
  const google::protobuf::Reflection& reflection = *v1::ReplyFormat::GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(format, &fields);
  std::string lines = absl::StrCat("# Tool calls: ", format.source(), "\n");
  for (const google::protobuf::FieldDescriptor* field : fields) {
    const std::string text = reflection.GetString(format, field);
    if (!field->has_presence() || text.empty()) continue;
    absl::StrAppend(&lines, field->name(), " = \"",
                    absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}),
                    "\"\n");
  }
  return ForTerminal(lines, STDOUT_FILENO);
}

ExitCode Compare(const Client& client, const CallOptions& call, const v1::RenderResponse& ours,
                 const v1::ChatRequest& other) {
  v1::RenderRequest request;
  *request.mutable_chat() = other;
  const auto theirs = client.Render(request, call);
  if (!theirs.ok()) return Report(theirs.status());
  const auto at =
      static_cast<int>(std::ranges::mismatch(ours.ids(), theirs->ids()).in1 - ours.ids().begin());
  if (at == ours.ids_size() && at == theirs->ids_size()) {
    std::cout << "The prompts are the same: " << at << " tokens.\n";
    return kOk;
  }
  const auto show = [](const char* name, const v1::RenderResponse& prompt, int begin, int end) {
    std::cout << name;
    for (int i = std::max(begin, 0); i < std::min(end, prompt.pieces_size()); ++i)
      std::cout << ' ' << prompt.ids(i) << '=' << Quoted(prompt.pieces(i));
    std::cout << '\n';
  };
  std::cout << absl::StrFormat("The prompts (%d and %d tokens) first differ at index %d.\n",
                               ours.ids_size(), theirs->ids_size(), at);
  show("before: ", ours, at - 6, at);
  show("this:   ", ours, at, at + 6);
  show("against:", *theirs, at, at + 6);
  return kOk;
}

}  // namespace

ExitCode Render(const Client& client, const ChatOptions& options, bool json) {
  v1::StreamChatRequest chat = StartOf(options);
  if (const ExitCode code = AddPrompt(options, chat); code != kOk) return code;
  v1::RenderRequest request;
  std::ignore = request.mutable_chat()->ParseFromString(chat.SerializeAsString());
  const auto prompt = client.Render(request, options.call);
  if (!prompt.ok()) return Report(prompt.status());
  if (options.against) return Compare(client, options.call, *prompt, *options.against);
  if (json) {
    std::cout << ToJson(*prompt);
    return kOk;
  }
  std::cout << ForTerminal(prompt->prompt(), STDOUT_FILENO) << "\n--- " << prompt->ids_size()
            << " tokens ---\n";
  for (int i = 0; i < std::min(prompt->ids_size(), prompt->pieces_size()); ++i) {
    std::cout << absl::StrFormat("%7d %s\n", prompt->ids(i), Quoted(prompt->pieces(i)));
  }
  std::cout << "--- reply format ---\n" << FormatLines(prompt->reply_format());
  return kOk;
}

}  // namespace drover::cli
