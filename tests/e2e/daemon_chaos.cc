#include "tests/e2e/daemon_chaos.h"

#include <csignal>
#include <iostream>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "lib/errors/macros.h"
#include "tests/support/cutting_proxy.h"
#include "tests/support/daemon.h"
#include "tests/support/expect.h"
#include "tests/support/http.h"
#include "tests/support/models.h"

namespace drover::test {
namespace {

constexpr int kTopics = 6;
constexpr int kStoryTokens = 120;
constexpr std::string_view kStorySchema = R"({"type": "object", "required": ["title", "story"],
    "properties": {"title": {"type": "string", "maxLength": 30}, "story": {"type": "string", "maxLength": 200}}})";

std::string Question(int topic) {
  return absl::StrCat("Tell a story about ", topic + 2, " goats.");
}

// Free text, an answer under a schema, or a tool call.
v1::StreamChatRequest StoryRequest(int topic) {
  v1::StreamChatRequest request = Ask(Question(topic), kStoryTokens, topic);
  if (topic % 3 == 1) request.mutable_response_format()->set_json_schema(kStorySchema);
  if (topic % 3 == 2) {
    request.add_tools()->set_name("publish");
    request.mutable_tools(0)->set_parameters(kStorySchema);
    request.mutable_tool_choice()->set_name("publish");
    request.set_stream_arguments(true);
  }
  return request;
}

std::string OutputOf(const v1::StreamChatResponse& part) {
  std::string output = part.reasoning() + part.content();
  for (const v1::ToolCall& call : part.tool_calls()) output += call.name() + call.arguments();
  const v1::Usage& usage = part.finish().usage();
  if (part.has_finish())
    absl::StrAppend(&output, "|", usage.prompt_tokens(), "+", usage.completion_tokens());
  return output;
}

class DaemonChaos {
 public:
  DaemonChaos(const std::string& model, unsigned seed) : random_(seed), real_(!model.empty()) {
    const TempDir first;
    std::string source = Babbler().Write(dir_ / "m.gguf");
    if (real_) {
      // Fetched through the tests' store. The journal is in a store of this run's own.
      const Daemon fetcher(first, "store = '" BUILD_DIR "/tests/store'\n" + DeviceConfig());
      v1::PullModelRequest pull;
      pull.set_reference(model);
      Must(fetcher.client().PullModel(pull, [&](const v1::PullModelResponse& progress) {
        source = progress.path();
        return true;
      }));
    }
    config_ = "[supervision]\nquarantine_crashes = 0\n[[device]]\nname = 'cpu0'\n" +
              std::string(real_ ? "" : "threads = 1\n") +
              ModelConfig(source, "slots = 8\ncontext = 1024");
    daemon_ = std::make_unique<Daemon>(dir_, config_, std::vector<std::string>(), Restartable());
    grpc_ = std::make_unique<CuttingProxy>(daemon_->address());
    http_ = std::make_unique<CuttingProxy>(daemon_->http_address());
  }

  bool Run(int faults) {
    using Asker = absl::StatusOr<std::string> (DaemonChaos::*)(int, std::atomic<bool>&);
    constexpr std::array<Asker, 3> kKinds = {&DaemonChaos::AskStream, &DaemonChaos::AskJob,
                                             &DaemonChaos::AskResponse};
    daemon_->WaitUntilHealthy();
    std::array<std::array<std::string, kTopics>, kKinds.size()> expected;
    for (size_t kind = 0; kind < kKinds.size(); ++kind) {
      for (int topic = 0; topic < kTopics; ++topic)
        expected[kind][topic] = Must((this->*kKinds[kind])(topic, advanced_[0]));
    }
    std::array<std::atomic<int>, kKinds.size()> equal{};
    std::atomic<int> wrong = 0;
    {
      std::vector<std::jthread> clients(advanced_.size());
      for (size_t i = 0; i < clients.size(); ++i) {
        clients[i] = std::jthread([&, i, kind = i % kKinds.size()](const std::stop_token& stop) {
          for (int topic = static_cast<int>(i); !stop.stop_requested();
               topic = (topic + 1) % kTopics) {
            const absl::StatusOr<std::string> got = (this->*kKinds[kind])(topic, advanced_[i]);
            const std::string reply = got.ok() ? *got : got.status().ToString();
            ++(reply == expected[kind][topic] ? equal[kind] : wrong);
            if (reply != expected[kind][topic])
              std::cerr << absl::StrCat("expected: ", expected[kind][topic], "\n     got: ", reply,
                                        "\n");
          }
        });
      }
      for (int done = 1; done <= faults; ++done) {
        Strike();
        // Otherwise a slow machine would never get a token out between two faults.
        if (done % 2 != 0) continue;
        for (std::atomic<bool>& flag : advanced_) flag = false;
        WaitUntil("every client has got further",
                  [&] { return std::ranges::all_of(advanced_, std::identity()); });
      }
      for (std::jthread& client : clients) client.request_stop();
    }
    std::cout << "\ndaemons killed: " << daemon_kills_ << ", connections cut: " << cuts_
              << " times, workers killed: " << worker_kills_ << "\nequal: " << equal[0]
              << " streams, " << equal[1] << " jobs, " << equal[2]
              << " background responses; failed or different: " << wrong
              << "\nreplies that were interrupted: " << interrupted_ << "\n";
    return wrong == 0 && interrupted_ > 0;
  }

 private:
  void Strike() {
    absl::SleepFor(absl::Milliseconds(random_() % (real_ ? 1500 : 100)));
    const uint32_t kind = random_() % 5;
    if (kind < 2) {
      ++daemon_kills_;
      const DaemonLaunch same = daemon_->End(SIGKILL);
      daemon_ = std::make_unique<Daemon>(dir_, config_, std::vector<std::string>(), same);
    } else if (kind < 4) {
      ++cuts_;
      grpc_->Cut();
      http_->Cut();
    } else {
      ++worker_kills_;
      daemon_->WaitUntilHealthy();
      kill(daemon_->WaitForState(v1::WORKER_STATE_READY).pid(), SIGKILL);
    }
  }

  // The library fails a call at once if it has never reached a daemon.
  absl::Status OnceConnected(
      const std::function<absl::Status(const Client&, const CallOptions&)>& call) {
    const Client client(grpc_->address());
    absl::Status status;
    WaitUntil("a daemon is reached", [&] {
      bool reached = false;
      status = call(client, {.on_reconnect = [&](const absl::Status& /*why*/) { reached = true; }});
      interrupted_ += reached ? 1 : 0;
      return reached || !absl::IsUnavailable(status);
    });
    return status;
  }

  absl::StatusOr<std::string> AskStream(int topic, std::atomic<bool>& advanced) {
    std::string output;
    RETURN_IF_ERROR(OnceConnected([&](const Client& client, const CallOptions& options) {
      return client.StreamChat(
          StoryRequest(topic),
          [&](const v1::StreamChatResponse& part) {
            output += OutputOf(part);
            return advanced = true;
          },
          options);
    }));
    return output;
  }

  absl::StatusOr<std::string> AskJob(int topic, std::atomic<bool>& advanced) {
    v1::SubmitJobRequest submit;
    *submit.mutable_chat() = Whole(StoryRequest(topic));
    submit.set_priority(0);
    v1::WatchJobRequest watch;
    absl::Status status = OnceConnected([&](const Client& client, const CallOptions& options) {
      const absl::StatusOr<v1::SubmitJobResponse> submitted = client.SubmitJob(submit, options);
      if (submitted.ok()) watch.set_id(submitted->job().id());
      return submitted.status();
    });
    std::string output;
    std::string error;
    uint64_t next = 0;
    status.Update(OnceConnected([&](const Client& client, const CallOptions& options) {
      return client.WatchJob(
          watch,
          [&](const v1::WatchJobResponse& response) {
            if (response.sequence() != next++) output += "[a part is missing or repeated]";
            output += OutputOf(response.part());
            error += response.job().error().message();
            return advanced = true;
          },
          options);
    }));
    RETURN_IF_ERROR(status);
    if (!error.empty()) return absl::UnknownError(error);
    return output;
  }

  absl::StatusOr<std::string> AskResponse(int topic, std::atomic<bool>& advanced) {
    const Json body = {{"input", Question(topic)},
                       {"seed", topic},
                       {"max_output_tokens", kStoryTokens},
                       {"background", true},
                       {"priority", 0}};
    std::string id;
    WaitUntil("a response is created", [&] {
      const Json created = Json::parse(
          HttpClient(http_->address()).Post("/v1/responses", body).body, nullptr, false);
      return created.is_object() && !(id = created.value("id", "")).empty();
    });
    std::string output;
    int tries = 0;
    for (int last = -1;; ++tries) {
      HttpClient connection(http_->address());
      connection.Send(HttpClient::Request(
          "GET", absl::StrCat("/v1/responses/", id, "?stream=true&starting_after=", last)));
      HttpReply reply = connection.ReadHead();
      if (reply.status != 0 && reply.status != 200)
        return absl::UnknownError(absl::StrCat("status ", reply.status));
      while (reply.status == 200 && (reply.body = connection.ReadChunk()).ends_with("\n\n")) {
        for (const Json& event : reply.named_events()) {
          advanced = true;
          if (event.value("sequence_number", -1) != ++last)
            return absl::UnknownError("out of order: " + event.dump());
          if (event["type"] == "response.failed") return absl::UnknownError(event.dump());
          output += event.value("delta", "");
          if (!event.contains("response") || !event["response"].contains("usage")) continue;
          interrupted_ += tries > 0 ? 1 : 0;
          return absl::StrCat(output, "|", event["response"]["usage"]["total_tokens"].dump());
        }
      }
      absl::SleepFor(absl::Milliseconds(50));
    }
  }

  std::mt19937 random_;
  bool real_;
  TempDir dir_;
  std::string config_;
  std::unique_ptr<Daemon> daemon_;
  std::unique_ptr<CuttingProxy> grpc_;
  std::unique_ptr<CuttingProxy> http_;
  std::array<std::atomic<bool>, kTopics> advanced_{};  // One for each client.
  std::atomic<int> interrupted_ = 0;
  int daemon_kills_ = 0;
  int worker_kills_ = 0;
  int cuts_ = 0;
};

}  // namespace

bool RunDaemonChaos(int faults, const std::string& model, unsigned seed) {
  return DaemonChaos(model, seed).Run(faults);
}

}  // namespace drover::test
