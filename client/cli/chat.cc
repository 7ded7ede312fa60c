#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "client/cli/commands.h"
#include "client/cli/files.h"
#include "client/cli/interrupt.h"
#include "client/cli/output.h"
#include "lib/text/display.h"
#include "lib/text/utf8.h"

namespace drover::cli {
namespace {

void AddMessage(v1::StreamChatRequest& request, std::string_view role, std::string_view content) {
  v1::Message& message = *request.add_messages();
  message.set_role(role);
  message.set_content(ToValidUtf8(content));
}

// Strips control characters if `fd` is a terminal, so that a model cannot emit escape sequences.
std::string ForTerminal(std::string text, int fd) {
  if (isatty(fd) == 0) return text;
  std::erase_if(text, [](char c) { return absl::ascii_iscntrl(c) && c != '\n' && c != '\t'; });
  return text;
}

void PrintStats(const v1::Finish& finish) {
  const v1::Usage& usage = finish.usage();
  const absl::Duration first = SpanOf(finish.timings().first_token());
  const double seconds = absl::ToDoubleSeconds(SpanOf(finish.timings().total()) - first);
  std::cerr << absl::StrFormat(
      "[%s on %s: %d prompt tokens (%d cached), first token in %s, %d tokens at %.1f/s, %d "
      "resumes, seed %d%s]\n",
      finish.model(), finish.device(), usage.prompt_tokens(), usage.cached_tokens(),
      HumanDuration(first), usage.completion_tokens(),
      seconds > 0 ? (usage.completion_tokens() - 1) / seconds : 0, finish.resumes(), finish.seed(),
      usage.estimated() ? "; the counts are estimates" : "");
}

// Streams one reply to stdout, and adds it to the conversation. Ctrl-C ends it early.
absl::Status Reply(const Client& client, const ChatOptions& options,
                   v1::StreamChatRequest& request) {
  CancelOnInterrupt interrupt;
  CallOptions call = options.call;
  call.canceller = interrupt.canceller();
  std::string reply;
  bool reasoning = false;
  v1::Finish finish;
  absl::Status status = client.StreamChat(
      request,
      [&](const v1::StreamChatResponse& part) {
        // Reasoning is not the reply, so it goes to stderr.
        std::cerr << ForTerminal(part.reasoning(), STDERR_FILENO);
        if (std::exchange(reasoning, !part.reasoning().empty()) && !reasoning) std::cerr << "\n\n";
        for (const v1::ToolCall& tool_call : part.tool_calls())
          std::cout << ToJson(tool_call, /*one_line=*/true);
        reply += part.content();
        finish = part.finish();
        return static_cast<bool>(std::cout << ForTerminal(part.content(), STDOUT_FILENO)
                                           << std::flush);
      },
      call);
  if ((status.ok() || !reply.empty()) && !reply.ends_with('\n')) std::cout << '\n' << std::flush;
  if (!std::cout) return absl::InternalError("cannot write the reply to stdout");
  if (!finish.ignored().empty())
    std::cerr << "drover: this model ignores " << absl::StrJoin(finish.ignored(), ", ") << '\n';
  if (status.ok() && options.stats) PrintStats(finish);
  if (finish.reason() == v1::FINISH_REASON_LENGTH && !request.sampling().has_max_tokens()) {
    std::cerr << "drover: the reply was cut short, because the model's context is full\n";
  }
  if (status.ok() || (absl::IsCancelled(status) && !reply.empty())) {
    AddMessage(request, "assistant", reply);
  } else {
    request.mutable_messages()->RemoveLast();
  }
  return status;
}

ExitCode Converse(const Client& client, const ChatOptions& options,
                  const v1::StreamChatRequest& start) {
  if (const auto models = client.ListModels({}, QuickCall()); !models.ok())
    return Report(models.status());
  std::cerr
      << "Ctrl-C stops a reply, /clear forgets the conversation, and Ctrl-D or /exit leaves.\n";
  v1::StreamChatRequest request = start;
  for (std::string line; std::cerr << "> " && std::getline(std::cin, line);) {
    if (line == "/exit") return kOk;
    if (line == "/clear") {
      request = start;
    } else if (!absl::StripAsciiWhitespace(line).empty()) {
      AddMessage(request, "user", line);
      const absl::Status status = Reply(client, options, request);
      if (!status.ok() && !absl::IsCancelled(status)) Report(status);
    }
  }
  std::cerr << '\n';
  return kOk;
}

// Whether to read stdin in addition to a prompt given as arguments. A script may leave stdin open
// without writing to it, so only a file counts, or a pipe that is readable within two seconds.
bool HasPipedInput() {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  struct stat info{};
  if (fstat(STDIN_FILENO, &info) != 0 || (!S_ISFIFO(info.st_mode) && !S_ISREG(info.st_mode)))
    return false;
  if (poll(&input, 1, 2000) > 0) return true;
  std::cerr << "drover: stdin is silent, and is ignored; to wait for it, end the prompt with -\n";
  return false;
}

v1::StreamChatRequest StartOf(const ChatOptions& options) {
  v1::StreamChatRequest request = options.request;
  if (options.system.empty()) return request;
  AddMessage(request, "system", options.system);
  auto& messages = *request.mutable_messages();
  std::rotate(messages.pointer_begin(), messages.pointer_end() - 1, messages.pointer_end());
  return request;
}

// Adds a user message made of the arguments and stdin. Does nothing if there are no arguments and
// --request supplied messages.
ExitCode AddPrompt(const ChatOptions& options, v1::StreamChatRequest& request) {
  std::vector<std::string> words = options.words;
  if (words.empty() && !options.request.messages().empty()) return kOk;
  const bool wants_input = words.empty() || words.back() == "-";
  if (wants_input && !words.empty()) words.pop_back();
  std::string prompt = absl::StrJoin(words, " ");
  if (wants_input || HasPipedInput()) {
    const absl::StatusOr<std::string> input = ReadInput();
    if (!input.ok()) return Report(input.status());
    absl::StrAppend(&prompt, prompt.empty() || input->empty() ? "" : "\n\n", *input);
  }
  if (prompt.empty()) {
    std::cerr << "drover: there is no prompt; give one as an argument, or on stdin\n";
    return kUsage;
  }
  AddMessage(request, "user", prompt);
  return kOk;
}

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

ExitCode Chat(const Client& client, const ChatOptions& options) {
  v1::StreamChatRequest request = StartOf(options);
  if (options.words.empty() && options.request.messages().empty() && isatty(STDIN_FILENO) != 0)
    return Converse(client, options, request);
  if (const ExitCode code = AddPrompt(options, request); code != kOk) return code;
  const absl::Status status = Reply(client, options, request);
  return status.ok() ? kOk : absl::IsCancelled(status) ? kInterrupted : Report(status);
}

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
