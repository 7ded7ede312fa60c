#pragma once

#include <csignal>
#include <future>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/support/daemon.h"
#include "tests/support/expect.h"
#include "tests/support/http.h"
#include "tests/support/models.h"

namespace drover::test {

using testing::HasSubstr;

template <typename Result>
std::string ReasonName(const Result& result) {
  return StatusOf(result).ok() ? "OK" : DetailsOf(StatusOf(result)).reason;
}

// ChatML that shows its tools, and writes each call as `call` does.
inline std::string ToolTemplate(std::string_view call) {
  return absl::StrCat(
      "{{ tools|tojson if tools }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
      "{% for t in m.tool_calls %}{% set f = t.function %}",
      call, "{% endfor %}<|im_end|>\n{% endfor %}<|im_start|>assistant");
}

inline constexpr std::string_view kHermesCall =
    R"(<tool_call>{"name": "{{ f.name }}", "arguments": {{ f.arguments|tojson }}}</tool_call>)";

// The body of a chat request with one user message, with `more` on top.
inline Json ChatBody(const std::string& text, const Json& more = Json::object()) {
  Json body = {{"messages", Json::array({{{"role", "user"}, {"content", text}}})},
               {"max_tokens", 20},
               {"seed", 1}};
  body.update(more);
  return body;
}

// One daemon, with the model "m".
class Served : public testing::Test {
 protected:
  // `config` has the sections before the model's; with no device there, one is added.
  void Serve(const TestModel& model, std::string config = "", const std::string& model_keys = "") {
    if (!absl::StrContains(config, "[[device]]")) config += "\n" + DeviceConfig();
    Launch(config + ModelConfig(model.Write(dir / "m.gguf"), model_keys));
    daemon().WaitUntilHealthy();
  }

  // Like Serve(), but with the worker of faulty_worker.cc, which documents its faults.
  void ServeFaulty(const std::string& config = "", const std::string& model_keys = "") {
    Serve(Babbler(), FaultyProgram() + config, model_keys);
  }

  static std::string FaultyProgram() {
    return absl::StrCat("worker_program = '", kFaultyWorker, "'\n");
  }
  void Launch(const std::string& config) {
    daemon_.reset();
    daemon_ = std::make_unique<Daemon>(dir, config, std::vector{"FAULT_DIR=" + dir.path()});
  }
  // The config of a model of that name, imported from a folder.
  std::string BertConfig(const std::string& name, BertKind kind, const std::string& keys = "") {
    for (const auto& [file, content] : TinyBert(kind))
      dir.Write(absl::StrCat(name, "/", file), content);
    return ModelConfig(dir / name, keys);
  }

  // Writes the daemon's config anew.
  void Rewrite(const std::string& config) {
    dir.Write("drover.toml", "store = 'store'\n" + config);
  }

  // The prompts that the faulty worker has started since the last call, each with a newline.
  std::string TakePrompts() {
    std::string prompts = ReadFile(dir / "started");
    std::filesystem::remove(dir / "started");
    return prompts;
  }

  HttpClient Http() { return HttpClient(daemon().http_address()); }
  Daemon& daemon() { return *daemon_; }
  const Client& client() { return daemon_->client(); }

  // The reply without any fault. The Babbler() model's reply does not depend on the prompt.
  std::string Expected(v1::StreamChatRequest request) {
    request.mutable_messages(0)->set_content("calm");
    return Must(client().Chat(Whole(request))).content();
  }

  // Starts a stream that the faulty worker pauses after five tokens, until Release().
  std::future<Streamed> Held(const v1::StreamChatRequest& request,
                             const CallOptions& options = {}) {
    dir.Write("hold", "");
    const auto started = std::make_shared<std::atomic<bool>>(false);
    auto stream = std::async(std::launch::async, [=, this] {
      CallOptions bounded = options;
      bounded.timeout = std::min(options.timeout, absl::Minutes(2));
      Streamed all =
          Stream(client(), request, [&](const Streamed&) { return *started = true; }, bounded);
      *started = true;
      return all;
    });
    WaitUntil("the stream has started", [&] { return started->load(); });
    return stream;
  }
  void Release() { std::filesystem::remove(dir / "hold"); }

  TempDir dir;

 private:
  std::unique_ptr<Daemon> daemon_;
};

}  // namespace drover::test
