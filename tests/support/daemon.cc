#include "tests/support/daemon.h"

#include <poll.h>

#include <csignal>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "tests/support/expect.h"

namespace drover::test {
namespace {

// `./dev tsan` sets DROVER_TEST_DAEMON to a droverd built with ThreadSanitizer.
const char* DaemonProgram() {
  const char* other = std::getenv("DROVER_TEST_DAEMON");
  return other != nullptr ? other : kDroverd;
}

std::vector<std::string> DaemonCommand(const TempDir& dir, const std::string& config,
                                       const DaemonLaunch& launch) {
  std::vector<std::string> argv = launch.wrapper;
  argv.insert(
      argv.end(),
      {DaemonProgram(), "--grpc", launch.grpc, "--http", launch.http, "--config",
       dir.Write("drover.toml",
                 absl::StartsWith(config, "store") ? config : "store = 'store'\n" + config)});
  return argv;
}

}  // namespace

std::string AwaitAddress(Program& program, std::string_view words) {
  WaitUntil("the daemon listens",
            [&] { return absl::StrContains(program.err(), words) || program.HasEnded(); });
  const std::string log = program.err();
  const size_t label = log.find(words);
  if (label == std::string::npos) throw std::runtime_error("the daemon did not start: " + log);
  const size_t start = label + words.size();
  return log.substr(start, log.find('\n', start) - start);
}

Program::Program(const std::vector<std::string>& argv, const std::vector<std::string>& environment)
    : child_(Must(Child::Start({.argv = argv, .environment = environment}))) {
  readers_.emplace_back([this] { Collect(OutputPump::kStdout, out_); });
  readers_.emplace_back([this] { Collect(OutputPump::kStderr, err_); });
}

Program::~Program() {
  while (!child_->KillAndReap()) absl::SleepFor(absl::Milliseconds(1));
}

void Program::Collect(OutputPump::Stream stream, std::string& text) {
  while (child_->output.fd(stream) >= 0) {
    pollfd pipe = {child_->output.fd(stream), POLLIN, 0};
    poll(&pipe, 1, -1);
    const std::scoped_lock lock(mutex_);
    text += child_->output.Read(stream).bytes;
  }
  --open_pipes_;
}

ExitStatus Program::Wait() {
  WaitUntil("the program ends", [&] { return HasEnded() && open_pipes_ == 0; });
  return child_->Status().value_or(ExitStatus());
}

std::string Program::out() {
  const std::scoped_lock lock(mutex_);
  return out_;
}

std::string Program::err() {
  const std::scoped_lock lock(mutex_);
  return err_;
}

Streamed Stream(const Client& client, const v1::StreamChatRequest& request,
                const std::function<bool(const Streamed&)>& on_part, const CallOptions& options) {
  Streamed all;
  all.status = client.StreamChat(
      request,
      [&](const v1::StreamChatResponse& part) {
        all.text += part.content();
        all.reasoning += part.reasoning();
        all.calls.insert(all.calls.end(), part.tool_calls().begin(), part.tool_calls().end());
        all.parts.push_back(part.content());
        all.logprobs.insert(all.logprobs.end(), part.logprobs().begin(), part.logprobs().end());
        all.finishes += part.has_finish() ? 1 : 0;
        all.finish = part.finish();
        return !on_part || on_part(all);
      },
      options);
  return all;
}

v1::StreamChatRequest Ask(const std::string& text, int max_tokens, uint64_t seed) {
  v1::StreamChatRequest request;
  v1::Message& message = *request.add_messages();
  message.set_role("user");
  message.set_content(text);
  request.mutable_sampling()->set_max_tokens(max_tokens);
  request.mutable_sampling()->set_seed(seed);
  return request;
}

v1::ChatRequest Whole(const v1::StreamChatRequest& request) {
  v1::ChatRequest whole;
  EXPECT_TRUE(whole.ParseFromString(request.SerializeAsString()));
  return whole;
}

Daemon::Daemon(const TempDir& dir, const std::string& config,
               const std::vector<std::string>& environment, const DaemonLaunch& launch)
    : program_(DaemonCommand(dir, config, launch), environment),
      address_(AwaitAddress(program_, "is listening on ")),
      http_address_(AwaitAddress(program_, "HTTP is served on ")),
      client_(address_) {}

Daemon::~Daemon() {
  if (!program_.HasEnded()) {
    // The second signal cuts the drain short. They differ because two identical signals could
    // merge.
    for (const int signal : {SIGCONT, SIGTERM, SIGINT}) kill(program_.pid(), signal);
    EXPECT_NO_THROW(EXPECT_EQ(program_.Wait().ToString(), "exit code 0"));
  }
  const std::string log = program_.err();
  EXPECT_FALSE(absl::StrContains(log, "Sanitizer") || absl::StrContains(log, "runtime error:"));
  if (testing::Test::HasFailure() || std::uncaught_exceptions() > 0) {
    std::cerr << "The end of the daemon's log:\n"
              << log.substr(log.size() - std::min<size_t>(log.size(), 12000));
  }
}

DaemonLaunch Daemon::End(int signal) {
  kill(program_.pid(), signal);
  program_.Wait();
  return {address_, http_address_};
}

v1::Worker Daemon::Worker(int index) const { return Must(client_.ListWorkers()).workers(index); }

std::vector<v1::Crash> Daemon::Crashes() const {
  const v1::ListCrashesResponse list = Must(client_.ListCrashes());
  return {list.crashes().begin(), list.crashes().end()};
}

void Daemon::WaitUntilHealthy() const {
  WaitUntil("the daemon is healthy", [&] {
    // gRPC shares a connection among clients, and may still be waiting to retry an earlier daemon.
    const absl::StatusOr<v1::ListWorkersResponse> list = client_.ListWorkers();
    return !absl::IsUnavailable(list.status()) && Must(list).healthy();
  });
}

v1::Worker Daemon::WaitForState(v1::WorkerState state, int index) const {
  v1::Worker worker;
  WaitUntil("the worker is in " + v1::WorkerState_Name(state),
            [&] { return (worker = Worker(index)).state() == state; });
  return worker;
}

std::string DeviceConfig(const std::string& name, const std::string& more) {
  return absl::StrCat("[[device]]\nname = '", name, "'\nthreads = 1\n", more, "\n");
}

std::string ModelConfig(const std::string& source, const std::string& more) {
  return absl::StrCat("[[model]]\nsource = '", source, "'\n", more, "\n");
}

}  // namespace drover::test
