#include "daemon/app/greeting.h"

#include "absl/strings/str_format.h"
#include "lib/process/proc.h"
#include "lib/text/display.h"

namespace drover {
namespace {

// The command that runs the `drover` client against this daemon, from the current directory.
std::string ClientCommand(const std::string& address) {
  std::error_code error;
  const std::filesystem::path program = BesideThisProgram("drover");
  const std::string near = std::filesystem::proximate(program, error);
  const std::string path = near.starts_with("..") || error ? program.string() : "./" + near;
  return address == kDefaultAddress ? path : absl::StrCat(path, " --server ", address);
}

}  // namespace

std::string Greeting(std::span<const ModelStatus> models, const ModelStatus* ready,
                     const Listening& listening) {
  const std::string command = ClientCommand(listening.grpc);
  constexpr std::string_view kQuestion = "\"What is the capital of France?\"";
  std::string text;
  if (ready != nullptr) {
    const bool needs_name = std::ranges::count(models, true, &ModelStatus::configured) > 1;
    text = absl::StrFormat(
        "\nDrover is serving %s. In another terminal, try:\n\n  %s chat %s%s\n  %s status\n",
        ready->settings->name, command,
        needs_name ? absl::StrCat("--model ", Quoted(ready->settings->name), " ") : "", kQuestion,
        command);
  } else {
    text = absl::StrFormat(
        "\nDrover is serving its store, which has %d model%s. In another terminal, try:\n\n"
        "  %s run HuggingFaceTB/SmolLM2-135M-Instruct %s\n  %s list\n",
        models.size(), models.size() == 1 ? "" : "s", command, kQuestion, command);
  }
  if (listening.http.empty() || listening.http.starts_with("unix:")) return text;
  const std::string url = absl::StrCat(listening.tls ? "https" : "http", "://", listening.http);
  return absl::StrCat(text, "\nThe status page is at ", url, "\nOpenAI clients take the base URL ",
                      url, "/v1\nAnthropic and Ollama clients take it without /v1\n");
}

}  // namespace drover
