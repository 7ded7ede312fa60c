#include "client/cli/prompt.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "client/cli/files.h"
#include "client/cli/output.h"
#include "lib/text/utf8.h"

namespace drover::cli {
namespace {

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

}  // namespace

void AddMessage(v1::StreamChatRequest& request, std::string_view role, std::string_view content,
                std::span<const v1::Image> images) {
  v1::Message& message = *request.add_messages();
  message.set_role(role);
  for (const v1::Image& image : images) *message.add_parts()->mutable_image() = image;
  *(images.empty() ? message.mutable_content() : message.add_parts()->mutable_text()) =
      ToValidUtf8(content);
}

v1::StreamChatRequest StartOf(const ChatOptions& options) {
  v1::StreamChatRequest request = options.request;
  if (options.system.empty()) return request;
  AddMessage(request, "system", options.system);
  auto& messages = *request.mutable_messages();
  std::rotate(messages.pointer_begin(), messages.pointer_end() - 1, messages.pointer_end());
  return request;
}

ExitCode AddPrompt(const ChatOptions& options, v1::StreamChatRequest& request) {
  std::vector<std::string> words = options.words;
  if (words.empty() && options.images.empty() && !options.request.messages().empty()) return kOk;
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
  AddMessage(request, "user", prompt, options.images);
  return kOk;
}

}  // namespace drover::cli
