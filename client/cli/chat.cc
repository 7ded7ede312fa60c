#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/cli/commands.h"
#include "client/cli/interrupt.h"
#include "client/cli/output.h"
#include "text/display.h"
#include "text/utf8.h"

namespace drover::cli {
namespace {

constexpr size_t kMaxInputBytes = size_t{16} << 20;

void AddMessage(v1::StreamChatRequest& request, std::string_view role, std::string_view content) {
  v1::Message& message = *request.add_messages();
  message.set_role(role);
  message.set_content(ToValidUtf8(content));
}

// A model's text must not be able to steer the terminal.
std::string ForStdout(std::string text) {
  if (isatty(STDOUT_FILENO) == 0) return text;
  std::erase_if(text, [](char c) { return absl::ascii_iscntrl(c) && c != '\n' && c != '\t'; });
  return text;
}

void PrintStats(const v1::Finish& finish) {
  const v1::Usage& usage = finish.usage();
  const absl::Duration first = SpanOf(finish.timings().first_token());
  const double seconds = absl::ToDoubleSeconds(SpanOf(finish.timings().total()) - first);
  std::cerr << absl::StrFormat(
      "[%s on %s: %d prompt tokens (%d cached), first token in %s, %d tokens at %.1f/s, %d "
      "resumes, seed %d]\n",
      finish.model(), finish.device(), usage.prompt_tokens(), usage.cached_tokens(),
      FormatSpan(first), usage.completion_tokens(),
      seconds > 0 ? (usage.completion_tokens() - 1) / seconds : 0, finish.resumes(), finish.seed());
}

// Streams one reply to stdout, and adds it to the conversation. Ctrl-C ends it early.
absl::Status Reply(const Client& client, const ChatOptions& options,
                   v1::StreamChatRequest& request) {
  CancelOnInterrupt interrupt;
  CallOptions call = options.call;
  call.canceller = interrupt.canceller();
  std::string reply;
  v1::Finish finish;
  absl::Status status = client.StreamChat(
      request,
      [&](const v1::StreamChatResponse& part) {
        reply += part.content();
        finish = part.finish();
        return static_cast<bool>(std::cout << ForStdout(part.content()) << std::flush);
      },
      call);
  if ((status.ok() || !reply.empty()) && !reply.ends_with('\n')) std::cout << '\n' << std::flush;
  if (!std::cout) return absl::InternalError("cannot write the reply to stdout");
  if (status.ok() && options.stats) PrintStats(finish);
  if (finish.reason() == v1::FINISH_REASON_LENGTH && !options.sampling.has_max_tokens()) {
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

// A script may leave stdin open and silent, so beside a prompt only a file counts, or a pipe that
// has something within two seconds.
bool HasPipedInput() {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  struct stat info{};
  if (fstat(STDIN_FILENO, &info) != 0 || (!S_ISFIFO(info.st_mode) && !S_ISREG(info.st_mode)))
    return false;
  if (poll(&input, 1, 2000) > 0) return true;
  std::cerr << "drover: stdin is silent, and is ignored; to wait for it, end the prompt with -\n";
  return false;
}

absl::StatusOr<std::string> ReadInput() {
  std::string text;
  for (std::string block(65536, '\0'); std::cin;) {
    std::cin.read(block.data(), static_cast<std::streamsize>(block.size()));
    text.append(block, 0, std::cin.gcount());
    if (text.size() > kMaxInputBytes) return absl::InvalidArgumentError("stdin is over 16 MiB");
  }
  if (ToValidUtf8(text) != text) return absl::InvalidArgumentError("stdin is not UTF-8 text");
  return std::string(absl::StripTrailingAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF")));
}

}  // namespace

ExitCode Chat(const Client& client, const ChatOptions& options) {
  v1::StreamChatRequest request;
  request.set_model(ToValidUtf8(options.model));
  *request.mutable_sampling() = options.sampling;
  if (!options.system.empty()) AddMessage(request, "system", options.system);
  if (options.words.empty() && isatty(STDIN_FILENO) != 0) return Converse(client, options, request);

  std::vector<std::string> words = options.words;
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
  const absl::Status status = Reply(client, options, request);
  return status.ok() ? kOk : absl::IsCancelled(status) ? kInterrupted : Report(status);
}

}  // namespace drover::cli
