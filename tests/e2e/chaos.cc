// Kills and freezes real workers under load, and checks every reply, process and descriptor.
// Then does the same to the daemon and its connections: see daemon_chaos.h.
#include <algorithm>
#include <csignal>
#include <iostream>
#include <random>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "lib/process/proc.h"
#include "tests/e2e/daemon_chaos.h"
#include "tests/support/daemon.h"
#include "tests/support/expect.h"
#include "tests/support/models.h"

ABSL_FLAG(int, kills, 1000, "Workers to end with SIGKILL");
ABSL_FLAG(int, stops, 20, "Workers to freeze with SIGSTOP");
ABSL_FLAG(int, streams, 16, "Clients that stream at the same time");
ABSL_FLAG(int, workers, 2, "Devices");
ABSL_FLAG(int, daemon_faults, 250,
          "Kills of the daemon or its worker, and cuts of all connections");
ABSL_FLAG(std::string, model, "hf:HuggingFaceTB/SmolLM2-135M-Instruct",
          "For those faults. Empty for a tiny random model");
ABSL_FLAG(unsigned, seed, 1, "Chooses the victims and the moments");

namespace drover::test {
namespace {

// With the default settings, the daemon would quarantine a device that dies many times a second,
// and could treat a request as poison if its worker is killed a few times before its next token.
constexpr std::string_view kRestartSettings = R"([supervision]
heartbeat_timeout = "1s"
backoff_initial = "5ms"
backoff_max = "20ms"
quarantine_crashes = 0
poison_crashes = 20
)";
// After this many signals, wait for every stream to make progress. On a slow machine each worker
// would otherwise be killed before its first token, forever. Two such runs stay under
// `poison_crashes`.
constexpr int kStrikesInARun = 8;
constexpr int kDistinctRequests = 64;
constexpr int kReplyTokens = 200;

// The penalty makes each token depend on all before it.
v1::StreamChatRequest ChaosRequest(int index) {
  v1::StreamChatRequest request = Ask(absl::StrCat("request ", index), kReplyTokens, index);
  request.mutable_sampling()->set_frequency_penalty(0.3);
  return request;
}

struct Footprint {
  int64_t descriptors;  // Apart from checkpoints.
  int64_t children;
  double megabytes;
};

class Chaos {
 public:
  Chaos() : daemon_(dir_, Config()) {}

  bool Run() {
    std::cout << "Restart settings:\n" << kRestartSettings << std::flush;
    daemon_.WaitUntilHealthy();
    for (int i = 0; i < kDistinctRequests; ++i)
      expected_.push_back(Stream(daemon_.client(), ChaosRequest(i)).text);

    std::vector<int> signals(absl::GetFlag(FLAGS_kills), SIGKILL);
    signals.insert(signals.end(), absl::GetFlag(FLAGS_stops), SIGSTOP);
    std::ranges::shuffle(signals, random_);
    // The first fifth lets buffers and crash histories reach their size.
    const size_t warm_up = signals.size() / 5;
    const Footprint before = Attack(std::span(signals).first(warm_up));
    const Footprint after = Attack(std::span(signals).subspan(warm_up));
    const int64_t survivors =
        std::ranges::count_if(victims_, [](int pid) { return kill(pid, 0) == 0; });

    std::cout << "\nSIGKILLs: " << absl::GetFlag(FLAGS_kills)
              << ", SIGSTOPs: " << absl::GetFlag(FLAGS_stops) << "\nreplies: " << replies_
              << ", resumes: " << resumes_ << ", failed: " << failed_ << ", wrong: " << wrong_
              << "\nvictims still there: " << survivors << ", daemon's children: " << after.children
              << "\ndaemon's descriptors: " << before.descriptors << " -> " << after.descriptors
              << "\ndaemon's memory: " << before.megabytes << " -> " << after.megabytes << " MB\n";
#ifdef DROVER_SANITIZED
    const bool flat = true;  // A sanitizer holds freed memory back, and finds leaks itself.
#else
    const bool flat = after.megabytes < before.megabytes + 8;
#endif
    return failed_ == 0 && wrong_ == 0 && resumes_ > 0 && survivors == 0 && flat &&
           after.children == absl::GetFlag(FLAGS_workers) &&
           after.descriptors == before.descriptors;
  }

 private:
  std::string Config() const {
    std::string config(kRestartSettings);
    for (int i = 0; i < absl::GetFlag(FLAGS_workers); ++i)
      config += DeviceConfig(absl::StrCat("cpu", i));
    return config + ModelConfig(Babbler().Write(dir_ / "m.gguf"), "slots = 8\ncontext = 256");
  }

  Footprint Attack(std::span<const int> signals) {
    std::vector<std::atomic<bool>> advanced(absl::GetFlag(FLAGS_streams));
    std::vector<std::jthread> clients;
    clients.reserve(advanced.size());
    for (std::atomic<bool>& flag : advanced) {
      clients.emplace_back([this, &flag](const std::stop_token& stop) {
        while (!stop.stop_requested()) AskOnce(flag);
      });
    }
    for (int strikes = 0; const int signal : signals) {
      Strike(signal);
      if (++strikes % kStrikesInARun != 0) continue;
      WaitUntil("every stream has got further",
                [&] { return std::ranges::all_of(advanced, std::identity()); });
      for (std::atomic<bool>& flag : advanced) flag = false;
    }
    for (std::jthread& client : clients) client.request_stop();
    clients.clear();

    WaitUntil("the victims are replaced", [&] {
      const v1::ListWorkersResponse list = Must(daemon_.client().ListWorkers());
      return list.healthy() && std::ranges::none_of(list.workers(), [&](const v1::Worker& w) {
               return victims_.contains(w.pid());
             });
    });
    const int pid = daemon_.program().pid();
    int64_t descriptors = 0;
    int checkpoints = 0;
    for (const auto& fd : std::filesystem::directory_iterator(absl::StrCat("/proc/", pid, "/fd"))) {
      std::error_code closed;
      const std::string file = std::filesystem::read_symlink(fd, closed);
      checkpoints += file.starts_with("/memfd:") ? 1 : 0;
      descriptors += file.starts_with("/memfd:") || closed ? 0 : 1;
    }
    EXPECT_LE(checkpoints, 2 * kDistinctRequests);
    return {descriptors, std::ranges::count(ListProcesses(), pid, &ProcessInfo::parent),
            static_cast<double>(ResidentBytes(pid)) / 1e6};
  }

  void AskOnce(std::atomic<bool>& advanced) {
    const int index = next_++ % kDistinctRequests;
    const auto on_part = [&](const Streamed& so_far) {
      if (!so_far.parts.back().empty()) advanced = true;
      return true;
    };
    const Streamed reply =
        Stream(daemon_.client(), ChaosRequest(index), on_part, {.timeout = absl::Minutes(2)});
    ++replies_;
    resumes_ += reply.finish.resumes();
    if (!reply.status.ok()) {
      ++failed_;
      std::cerr << reply.status.ToString() + "\n";
    } else if (reply.text != expected_[index] || reply.finishes != 1 ||
               reply.finish.usage().completion_tokens() != kReplyTokens) {
      ++wrong_;
    }
  }

  // Usually signals a busy worker, and sometimes one that is still starting.
  void Strike(int signal) {
    const bool any_state = signal == SIGKILL && random_() % 10 == 0;
    absl::SleepFor(absl::Milliseconds(random_() % 60));
    WaitUntil("there is a victim", [&] {
      const v1::Worker worker =
          daemon_.Worker(static_cast<int>(random_() % absl::GetFlag(FLAGS_workers)));
      const bool fit = worker.state() == v1::WORKER_STATE_READY ||
                       (any_state && worker.state() == v1::WORKER_STATE_STARTING);
      return fit && victims_.insert(worker.pid()).second && kill(worker.pid(), signal) == 0;
    });
  }

  TempDir dir_;
  Daemon daemon_;
  std::mt19937 random_{absl::GetFlag(FLAGS_seed)};
  std::vector<std::string> expected_;
  std::set<int> victims_;
  std::atomic<int> next_ = 0;
  std::atomic<int> replies_ = 0;
  std::atomic<int> resumes_ = 0;
  std::atomic<int> failed_ = 0;
  std::atomic<int> wrong_ = 0;
};

}  // namespace
}  // namespace drover::test

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage(
      "[--kills=1000] [--stops=20] [--streams=16] [--workers=2] [--daemon_faults=250] "
      "[--model=MODEL] [--seed=1]");
  absl::ParseCommandLine(argc, argv);
  const int faults = absl::GetFlag(FLAGS_daemon_faults);
  const bool passed =
      (absl::GetFlag(FLAGS_kills) == 0 || drover::test::Chaos().Run()) &&
      (faults == 0 || drover::test::RunDaemonChaos(faults, absl::GetFlag(FLAGS_model),
                                                   absl::GetFlag(FLAGS_seed))) &&
      !testing::Test::HasFailure();
  std::cout << (passed ? "PASSED\n" : "FAILED\n");
  return passed ? 0 : 1;
}
