// Fuzzes a daemon from both sides: with clients' request bodies, and with workers' reports.
#include <array>

#include "absl/log/check.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "daemon/chat/json/json.h"
#include "tests/daemon/frontend/in_process_daemon.h"
#include "tests/fuzz/targets.h"

namespace drover::test {
namespace {

struct Scenario {
  const char* model;
  const char* path;
  const char* body;
};

// One for each way in which the daemon uses a worker's reports.
constexpr auto kScenarios = std::to_array<Scenario>({
    {"embed", "/v1/embeddings", R"({"input": ["ab", "c"], "dimensions": 1})"},
    {"rerank", "/v1/rerank",
     R"({"query": "a", "documents": ["b", "c"], "return_documents": true})"},
    {"chat", "/v1/chat/completions",
     R"({"messages": [{"role": "user", "content": "a"}], "max_tokens": 3, "top_logprobs": 1, "stream": true})"},
    {"chat", "/v1/completions", R"({"prompt": "a", "n": 2, "logprobs": 1})"},
    {"chat", "/tokenize", R"({"content": "ab", "with_pieces": true})"},
    {"chat", "/detokenize", R"({"tokens": [97]})"},
    {"chat", "/v1/bridge",
     R"({"messages": [{"role": "user", "content": "a"}], "previous": {"prompt_token_ids": [97], "token_ids": [98]}})"},
    {"chat", "/v1/systemone",
     R"({"state": "a", "questions": {"q": {"type": "score", "criteria": ["b", "c"]}}})"},
    {"labels", "/v1/systemone",
     R"({"state": "a", "questions": {"q": {"type": "choice", "criteria": {"BAD": null, "GOOD": null}}}})"},
    {"text", "/v1/chat/completions", R"({"messages": [{"role": "user", "content": "a"}]})"},
    {"chat", "/v1/completions", R"({"prompt": "ab", "echo": true, "logprobs": 1})"},
});

void CheckIsJson(const HttpResponse& response) {
  if (response.content_type == "application/json")
    CHECK(OrderedJson::accept(response.body)) << response.body;
}

}  // namespace

// The first line is the path, and the rest is the body.
void FuzzHttp(std::string_view input) {
  static auto* const daemon = new InProcessDaemon({"chat", "embed", "rerank", "labels", "text"});
  const std::pair<std::string, std::string> parts = absl::StrSplit(input, absl::MaxSplits('\n', 1));
  const HttpResponse response =
      daemon->Send(parts.second.empty() ? "GET" : "POST", parts.first, parts.second);
  CheckIsJson(response);
  // The mock worker does not follow a grammar.
  CHECK(response.status != 500 || absl::StrContains(response.body, "invalid_reply"))
      << response.body;
}

// The first byte picks a request. The second picks one of the worker's reports, and whether the
// rest replaces its contents or is merged into them. The request must end all the same.
void FuzzReports(std::string_view input) {
  wire::Report damage;
  if (input.size() < 2 || !damage.ParseFromString(input.substr(2))) return;
  const Scenario& scenario = kScenarios[static_cast<unsigned char>(input[0]) % kScenarios.size()];
  InProcessDaemon daemon({scenario.model});
  daemon.tamper = [&, countdown = input[1] & 15,
                   replace = (input[1] & 16) != 0](wire::Report& report) mutable {
    if (countdown-- != 0) return;
    if (replace) report.clear_body();
    if (replace) report.clear_last();
    report.MergeFrom(damage);
  };
  CheckIsJson(daemon.Send("POST", scenario.path, scenario.body));
  CheckIsJson(daemon.Send("GET", "/v1/models"));
  daemon.Send("GET", "/metrics");
}

}  // namespace drover::test
