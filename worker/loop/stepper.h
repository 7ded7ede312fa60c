#pragma once

#include <map>

#include "worker/loop/engine.h"
#include "worker/loop/mailbox.h"
#include "worker/loop/outbox.h"
#include "worker/loop/thread_progress.h"

namespace drover {

// A command, and the loaded model that it names (null for Load, Unload and Cancel).
struct Task {
  wire::Command command;
  std::shared_ptr<EngineModel> model;
  SharedFd checkpoint;  // The file that came with a Generate command, if any.
};

// The worker's stepping thread, which runs all inference. Models with running calls are stepped
// round-robin. Probe, Generate, Encode and Cancel commands are applied between steps.
class Stepper {
 public:
  explicit Stepper(Outbox& outbox) : outbox_(outbox) {}

  [[noreturn]] void Run();

  // From any thread.
  void Put(Task task) { tasks_.Put(std::move(task)); }
  const ThreadProgress& progress() const { return progress_; }

 private:
  struct Running {
    EngineModel* model;
    uint32_t next_sequence = 0;
  };

  struct BusyModel {
    std::string name;
    std::shared_ptr<EngineModel> model;
  };

  void Apply(const Task& task);
  void StepNextModel();
  void SendCheckpoints(const std::string& name, EngineModel& model);

  Outbox& outbox_;
  Mailbox<Task> tasks_;
  std::map<uint64_t, Running> running_;
  std::map<const EngineModel*, BusyModel> busy_;
  const EngineModel* last_stepped_ = nullptr;
  ThreadProgress progress_;
};

}  // namespace drover
