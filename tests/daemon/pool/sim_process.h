// A simulated worker process or reset command. Commands and reports take time to arrive, so
// cancels leave late frames.
#pragma once

#include <csignal>

#include "tests/daemon/pool/world.h"

namespace drover::test {

// The simulated model. It depends on every id so far, so a reply that is resumed from the wrong
// place goes wrong.
int32_t NextToken(const std::vector<int32_t>& ids);

class SimProcess final : public HostProcess {
 public:
  SimProcess(World& world, SimRun& run, ProcessListener& listener);
  SimProcess(const SimProcess&) = delete;
  SimProcess& operator=(const SimProcess&) = delete;
  ~SimProcess() override;

  int pid() const override { return 100; }
  std::vector<std::string> StderrTail() const override { return {}; }
  SharedFd TakeSealedFile(uint64_t /*bytes*/) override { return std::make_shared<Fd>(); }
  void SetLogAll(bool /*all*/) override {}
  uint64_t MemoryBytes() const override;
  void Send(const wire::Command& command, SharedFd file) override;
  void Kill(absl::Duration grace) override;

  void Inject(Fault fault);

 private:
  struct Call {
    wire::Generate generate;
    std::vector<int32_t> ids;
    size_t read = 0;
    uint32_t sequence = 0;
    std::string model;
    size_t restored = 0;
    size_t saved = 0;
  };

  bool Killed() const;
  void Break(const std::string& why);
  void Later(absl::Duration delay, std::function<void()> action);
  void Report(const wire::Report& report, absl::Duration delay = absl::Milliseconds(5));
  void Beat(absl::Duration interval);
  void Obey(const wire::Command& command);
  void Restore(Call& call);
  void SaveIfDue(Call& call);
  void Step();

  World& world_;
  SimRun& run_;
  ProcessListener& listener_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  std::map<std::string, int> slots_;
  std::map<std::string, std::string> layouts_;
  std::map<uint64_t, Call> calls_;
  std::map<uint64_t, int32_t> given_;  // The calls that the daemon believes to be running.
  uint64_t steps_ = 0;
  bool stepping_ = false;
  bool silent_ = false;
  bool stalled_ = false;
  bool unkillable_ = false;
  int signal_ = SIGKILL;
};

}  // namespace drover::test
