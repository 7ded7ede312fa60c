// The real pool and supervisors in a simulated world: a clock, processes and clients, all seeded.
#pragma once

#include <map>
#include <memory>
#include <random>
#include <set>

#include "daemon/pool/pool.h"

namespace drover::test {

enum class Fault { kCrash, kFreeze, kStall, kGarble, kForeignFrame, kUnkillable, kKillFromOutside };

class SimProcess;
class World;

// One client's request, and everything that the client received.
struct SimRequest final : JobCaller {
  void OnDescribed(const ModelSettingsPtr& settings, const DescriptionPtr& description) override;
  void OnPlaced(const std::string& where, bool resumed) override;
  void OnPreempted() override { ++preemptions; }
  void OnReport(const wire::Report& report) override;
  bool DiscardOutput() override;
  void OnFailed(const absl::Status& failure) override { End(failure); }
  void End(const absl::Status& outcome);
  void Cancel();
  std::vector<int32_t> Expected() const;

  std::string model = "m";
  std::vector<int32_t> prompt = {1, 2, 3};
  int length = 6;
  bool poison = false;   // Crashes any worker that reaches its third token.
  bool streamed = true;  // The client sees each token as it comes.
  Claim claim;
  std::string scope;

  World* world = nullptr;
  Ticket ticket = 0;
  std::vector<int32_t> reply;
  std::string device;
  int resumes = 0;
  int reconnects = 0;
  int restored = 0;  // The tokens that its latest call got from a checkpoint.
  int preemptions = 0;
  int ends = 0;
  absl::Status status;
  absl::Time ended_at;
  size_t events_at_end = 0;  // How many of the world's events came before its end.
};

// The history of one worker process.
struct SimRun {
  std::string device;
  bool is_reset = false;
  absl::Time started;
  int threads = 0;
  absl::Time killed = absl::InfiniteFuture();
  bool faulted = false;

  bool gone = false;
  std::set<uint64_t> running_at_kill;  // By their prompts' first ids.
};

class World final : public Host {
 public:
  // Devices "d0", "d1", ..., each with the model "m" in two slots.
  static Settings SettingsFor(int devices);

  explicit World(Settings settings, uint64_t seed = 1);
  ~World() override;

  Pool& pool() { return *pool_; }
  std::shared_ptr<SimRequest> Send(SimRequest request = {});
  void Inject(const std::string& device, Fault fault);
  // Ends the daemon and its workers at once. After `downtime` a new one starts, and the clients of
  // the open requests send them again, each with the part of its reply that it has received.
  void KillDaemon(absl::Duration downtime);
  bool daemon_is_up() const { return pool_ != nullptr; }
  void After(absl::Duration delay, std::function<void()> action);
  void RunFor(absl::Duration span);
  // False if the condition is still false after an hour.
  bool RunUntil(const std::function<bool()>& condition);
  v1::Worker Worker(int index = 0) { return pool_->Workers().workers(index); }

  absl::Time Now() const override { return now_; }
  absl::Time WallTime() const override { return now_; }
  double Random() override { return std::uniform_real_distribution<>()(random_); }
  absl::StatusOr<std::unique_ptr<HostProcess>> StartWorker(const DeviceSettings& device,
                                                           ProcessListener& listener) override;
  absl::StatusOr<std::unique_ptr<HostProcess>> StartReset(const DeviceSettings& device,
                                                          ProcessListener& listener) override;

  // The conditions that newly started workers see.
  std::set<std::string> broken_devices;  // Until their reset command runs.
  std::set<std::string> dying_devices;   // They pass a probe, and die on every request.
  std::set<std::string> damaged_files = {"truncated"};
  bool crashes_are_oom = false;
  int failing_threads = -1;  // A worker with this many threads cannot start.
  std::string fingerprint = "v1";
  int width = 0;
  std::map<std::string, uint64_t> device_memory;
  uint64_t memory = 1000;
  size_t most_saved_tokens = SIZE_MAX;  // A longer sequence gets no further checkpoint.
  bool restores_crash = false;          // A worker dies when it is given a checkpoint.
  bool can_resume = true;               // A model whose source is "no-resume" never can.

  std::deque<SimRun> runs;
  std::vector<v1::Event> events;
  std::vector<std::string> violations;

 private:
  friend class SimProcess;

  std::unique_ptr<HostProcess> Start(const std::string& device, bool reset,
                                     ProcessListener& listener);
  void StartDaemon();
  void Open(const std::shared_ptr<SimRequest>& request);
  void Step(absl::Time limit);

  Settings settings_;
  std::minstd_rand random_;
  absl::Time now_ = absl::UnixEpoch();
  absl::Time wake_ = now_;
  std::multimap<absl::Time, std::function<void()>> agenda_;
  std::map<std::string, SimProcess*> processes_;
  std::vector<std::shared_ptr<SimRequest>> sent_;
  std::unique_ptr<Pool> pool_;
};

}  // namespace drover::test
