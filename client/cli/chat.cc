#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/cli/files.h"
#include "client/cli/interrupt.h"
#include "client/cli/line_editor.h"
#include "client/cli/output.h"
#include "client/cli/prompt.h"
#include "lib/text/display.h"
#include "lib/text/utf8.h"

namespace drover::cli {
namespace {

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
  call.on_reconnect = [](const absl::Status& /*why*/) {
    std::cerr << "[drover: lost the daemon; reconnecting] " << std::flush;
  };
  std::string reply;
  bool reasoning = false;
  v1::Finish finish;
  absl::Status status = client.StreamChat(
      request,
      [&](const v1::StreamChatResponse& part) {
        reply += part.content();
        finish = part.finish();
        if (options.json) {
          v1::StreamChatResponse shown = part;
          shown.clear_continuation();
          return static_cast<bool>(std::cout << ToJson(shown, /*one_line=*/true) << std::flush);
        }
        // Reasoning is not the reply, so it goes to stderr.
        std::cerr << ForTerminal(part.reasoning(), STDERR_FILENO);
        if (std::exchange(reasoning, !part.reasoning().empty()) && !reasoning) std::cerr << "\n\n";
        for (const v1::ToolCall& tool_call : part.tool_calls())
          std::cout << ToJson(tool_call, /*one_line=*/true);
        return static_cast<bool>(std::cout << ForTerminal(part.content(), STDOUT_FILENO)
                                           << std::flush);
      },
      call);
  if (!options.json && (status.ok() || !reply.empty()) && !reply.ends_with('\n'))
    std::cout << '\n' << std::flush;
  if (!std::cout) return absl::InternalError("cannot write the reply to stdout");
  if (!finish.ignored().empty())
    std::cerr << "drover: this model ignores " << absl::StrJoin(finish.ignored(), ", ") << '\n';
  if (status.ok() && options.stats) PrintStats(finish);
  if (finish.reason() == v1::FINISH_REASON_LENGTH && !request.sampling().has_max_tokens()) {
    std::cerr << "drover: the reply was cut short by the model's `context` or `max_tokens`\n";
  }
  if (status.ok() || (absl::IsCancelled(status) && !reply.empty())) {
    AddMessage(request, "assistant", reply);
  } else {
    request.mutable_messages()->RemoveLast();
  }
  return status;
}

constexpr std::string_view kChatHelp =
    "/clear       Forget the conversation\n"
    "/exit, /bye  Leave, as does Ctrl-D\n"
    "/image FILE  Attach an image to the next message\n"
    "/detach      Drop the images for the next message\n"
    "/help        Show this\n"
    "\"\"\"          Begin or end a message of several lines\n"
    "Ctrl-C stops a reply. Up and Down recall earlier lines, and Ctrl-R searches them.\n";

// A message may well start with a path, so only a lone word counts.
bool IsCommand(std::string_view line) {
  return line == "/?" || (absl::ConsumePrefix(&line, "/") && !line.empty() &&
                          std::ranges::all_of(line, absl::ascii_isalpha));
}

// Returns nothing at the end of the input.
std::optional<std::string> ReadMessage(LineEditor& editor) {
  constexpr std::string_view kFence = R"(""")";
  std::optional<std::string> text = editor.ReadLine("> ");
  if (!text || !text->starts_with(kFence)) return text;
  while (text->size() < 2 * kFence.size() || !text->ends_with(kFence)) {
    const std::optional<std::string> line = editor.ReadLine(". ");
    if (!line) return std::nullopt;
    absl::StrAppend(&*text, "\n", *line);
  }
  const std::string_view inside =
      std::string_view(*text).substr(kFence.size(), text->size() - 2 * kFence.size());
  return std::string(absl::StripSuffix(absl::StripPrefix(inside, "\n"), "\n"));
}

// `typed` may have the quotation marks that a terminal puts around a dropped file.
void Attach(std::string_view typed, std::vector<v1::Image>& images) {
  typed = absl::StripAsciiWhitespace(typed);
  if (typed.size() > 2 && typed.front() == typed.back() && (typed[0] == '\'' || typed[0] == '"'))
    typed = typed.substr(1, typed.size() - 2);
  try {
    images.push_back(ReadImageFile(std::string(typed)));
    std::cerr << "The image goes with your next message.\n";
  } catch (const CLI::ValidationError& error) {
    std::cerr << "drover: " << error.what() << '\n';
  }
}

ExitCode Converse(const Client& client, const ChatOptions& options,
                  const v1::StreamChatRequest& start) {
  if (const auto models = client.ListModels({}, QuickCall()); !models.ok())
    return Report(models.status());
  std::cerr << "Ctrl-C stops a reply, Ctrl-D leaves, and /help lists the commands.\n";
  LineEditor editor(options.forget_history ? "" : HistoryFile());
  v1::StreamChatRequest request = start;
  std::vector<v1::Image> images = options.images;
  while (const std::optional<std::string> message = ReadMessage(editor)) {
    const std::string_view line = absl::StripAsciiWhitespace(*message);
    if (line == "/exit" || line == "/bye") return kOk;
    if (line == "/clear") {
      request = start;
      images.clear();
    } else if (line == "/detach") {
      images.clear();
    } else if (line.starts_with("/image ")) {
      Attach(absl::StripPrefix(line, "/image "), images);
    } else if (IsCommand(line)) {
      if (line != "/help" && line != "/image" && line != "/?")
        std::cerr << "There is no command " << line << ".\n";
      std::cerr << kChatHelp;
    } else if (!line.empty()) {
      AddMessage(request, "user", *message, images);
      const int size = request.messages_size();
      const absl::Status status = Reply(client, options, request);
      if (!status.ok() && !absl::IsCancelled(status)) Report(status);
      if (request.messages_size() >= size) images.clear();
      if (!images.empty())
        std::cerr << "The images go with your next message, or /detach drops them.\n";
    }
  }
  std::cerr << '\n';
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

ExitCode RunModel(const Client& client, const std::string& model, ChatOptions options) {
  v1::ShowModelRequest request;
  request.set_model(ToValidUtf8(model));
  const auto shown = client.ShowModel(request, QuickCall());
  options.request.set_model(shown.ok() ? shown->model().name() : request.model());
  if (DetailsOf(shown.status()).reason == "MODEL_NOT_FOUND" &&
      model.find('/') != std::string::npos) {
    const absl::StatusOr<v1::PullModelResponse> pulled = PullWithProgress(client, model);
    if (!pulled.ok()) return Report(pulled.status());
  } else if (!shown.ok()) {
    return Report(shown.status());
  }
  return Chat(client, options);
}

}  // namespace drover::cli
