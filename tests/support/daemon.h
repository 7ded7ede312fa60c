// Helpers that run the real droverd, drover and drover-worker binaries in tests.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "drover/client.h"
#include "lib/process/child.h"
#include "tests/support/files.h"

namespace drover::test {

inline constexpr const char* kDroverd = BUILD_DIR "/bin/droverd";
inline constexpr const char* kDrover = BUILD_DIR "/bin/drover";
inline constexpr const char* kWorker = BUILD_DIR "/bin/drover-worker";
inline constexpr const char* kFaultyWorker = BUILD_DIR "/tests/faulty-worker";

// A running program, whose output is collected.
class Program {
 public:
  explicit Program(const std::vector<std::string>& argv,
                   const std::vector<std::string>& environment = {});
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  int pid() const { return child_->pid(); }
  bool HasEnded() { return child_->Status().has_value(); }
  // Waits for the program to exit and for all of its output.
  ExitStatus Wait();
  std::string out();
  std::string err();

 private:
  void Collect(OutputPump::Stream stream, std::string& text);

  std::unique_ptr<Child> child_;
  std::mutex mutex_;
  std::string out_;
  std::string err_;
  std::atomic<int> open_pipes_ = 2;
  std::vector<std::jthread> readers_;
};

// Waits for a daemon to log `words`, and returns the rest of that line.
std::string AwaitAddress(Program& program, std::string_view words);

// Everything received from one StreamChat call.
struct Streamed {
  absl::Status status;
  std::string text;
  std::string reasoning;
  std::vector<v1::ToolCall> calls;
  std::vector<v1::TokenLogprob> logprobs;
  std::vector<std::string> parts;
  int finishes = 0;
  v1::Finish finish;
};

// `on_part` is called after each part, and may return false to cancel.
Streamed Stream(const Client& client, const v1::StreamChatRequest& request,
                const std::function<bool(const Streamed&)>& on_part = nullptr,
                const CallOptions& options = {});

// A request with one user message and a fixed seed.
v1::StreamChatRequest Ask(const std::string& text, int max_tokens = 20, uint64_t seed = 1);
v1::ChatRequest Whole(const v1::StreamChatRequest& request);

// Where and how a Daemon is started.
struct DaemonLaunch {
  std::string grpc = "127.0.0.1:0";
  std::string http = "127.0.0.1:0";
  std::vector<std::string> wrapper;  // A command that execs its remaining arguments.
};

// Other tests take no ports on this host, so a daemon that restarts finds its own again.
inline DaemonLaunch Restartable() { return {"127.0.9.9:0", "127.0.9.9:0"}; }

// Runs droverd on free ports, with its files in `dir`. The destructor stops it, and fails the test
// unless it exits cleanly.
class Daemon {
 public:
  // `config` is TOML. Returns once the daemon listens.
  Daemon(const TempDir& dir, const std::string& config,
         const std::vector<std::string>& environment = {}, const DaemonLaunch& launch = {});
  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;
  ~Daemon();

  const Client& client() const { return client_; }
  const std::string& address() const { return address_; }
  const std::string& http_address() const { return http_address_; }
  // Ends it with the signal, and returns how to start another in its place.
  DaemonLaunch End(int signal);
  Program& program() { return program_; }

  v1::Worker Worker(int index = 0) const;
  std::vector<v1::Crash> Crashes() const;
  void WaitUntilHealthy() const;
  v1::Worker WaitForState(v1::WorkerState state, int index = 0) const;

 private:
  Program program_;
  std::string address_;
  std::string http_address_;
  Client client_;
};

// TOML fragments for a config. Each device has one thread, so that parallel tests do not starve
// each other.
std::string DeviceConfig(const std::string& name = "cpu0", const std::string& more = "");
std::string ModelConfig(const std::string& source, const std::string& more = "");

}  // namespace drover::test
