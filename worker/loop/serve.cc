#include "worker/loop/serve.h"

#include <array>
#include <chrono>
#include <csignal>
#include <map>
#include <thread>

#include "lib/errors/macros.h"
#include "lib/process/mutex.h"
#include "worker/loop/inbox.h"
#include "worker/loop/stepper.h"

namespace drover {
namespace {

// Each kind of text is tokenized on its own thread, so that it never waits for a slower kind. The
// work on a long prompt is limited by the model's context, and that on bulk text is not. An image
// waits for its decoder.
enum Lane { kShort, kLongPrompts, kBulk, kImages, kLanes };

struct TextLane {
  Mailbox<Task> tasks;
  ThreadProgress progress;
};

Lane LaneOf(const wire::Command& command) {
  constexpr size_t kShortBytes = 32 << 10;
  if (wire::ImageOf(command.tokenize()) != nullptr) return kImages;
  if (command.ByteSizeLong() <= kShortBytes) return kShort;
  return command.tokenize().max_tokens() > 0 && !command.tokenize().limits_each() ? kLongPrompts
                                                                                  : kBulk;
}

// Lives until the process ends, so its threads are detached.
class Worker {
 public:
  explicit Worker(int fd) : inbox_(fd), outbox_(fd), stepper_(outbox_) {}

  [[noreturn]] void Run(const EngineFactory& open_engine) {
    const wire::Command first = Read();
    if (!first.has_setup()) ExitWorker(1, "the daemon's first command is not Setup");
    wire::Report report;
    report.mutable_hello()->set_version(wire::kVersion);
    outbox_.Send(report);
    const std::chrono::milliseconds interval(first.setup().heartbeat_ms());
    std::thread([this, interval] { Beat(interval); }).detach();

    auto engine = open_engine(first.setup());
    if (!engine.ok()) ExitWorker(1, engine.status().message());
    engine_ = *std::move(engine);
    report.set_opened(engine_->DescribeDevice());
    report.set_device_memory(engine_->DeviceMemory());
    report.set_uses_ram(engine_->UsesRam());
    for (const std::string& name : engine_->InstructionSets()) report.add_instruction_sets(name);
    report.set_kernels(engine_->Kernels());
    outbox_.Send(report);
    std::thread([this] { stepper_.Run(); }).detach();
    std::thread([this] { AnswerAll(loads_, loading_); }).detach();
    for (TextLane& lane : text_lanes_)
      std::thread([this, &lane] { AnswerAll(lane.tasks, lane.progress); }).detach();
    while (true) Route(Read());
  }

 private:
  wire::Command Read() {
    wire::Command command;
    inbox_.Read(command);
    return command;
  }

  void Route(wire::Command command) {
    SharedFd checkpoint = command.generate().has_checkpoint() ? inbox_.TakeFile() : nullptr;
    if (command.has_load() || command.has_unload()) return loads_.Put({std::move(command)});
    if (command.has_cancel()) {
      for (TextLane& lane : text_lanes_)
        lane.tasks.DropIf([&](const Task& task) { return task.command.id() == command.id(); });
      return stepper_.Put({std::move(command)});
    }
    const std::shared_ptr<EngineModel> model = FindModel(command.model());
    if (model == nullptr) {
      outbox_.Send(ErrorReport(command.id(), absl::NotFoundError("the model is not loaded")));
    } else if (command.has_tokenize() || command.has_detokenize()) {
      TextLane& lane = text_lanes_[LaneOf(command)];
      lane.tasks.Put({std::move(command), model});
    } else {
      stepper_.Put({std::move(command), model, std::move(checkpoint)});
    }
  }

  std::shared_ptr<EngineModel> FindModel(const std::string& name) {
    const MutexLock lock(models_mutex_);
    const auto found = models_.find(name);
    return found == models_.end() ? nullptr : found->second;
  }

  [[noreturn]] void Beat(std::chrono::milliseconds interval) {
    while (true) {
      std::this_thread::sleep_for(interval);
      wire::Report report;
      stepper_.progress().Read(*report.mutable_heartbeat()->mutable_stepping());
      text_lanes_[kShort].progress.Read(*report.mutable_heartbeat()->mutable_tokenizing());
      for (const Lane lane : {kLongPrompts, kBulk, kImages})
        text_lanes_[lane].progress.Read(*report.mutable_heartbeat()->add_tokenizing_long());
      outbox_.Send(report);
    }
  }

  [[noreturn]] void AnswerAll(Mailbox<Task>& tasks, ThreadProgress& progress) {
    while (true) {
      const Task task = tasks.Take();
      progress.busy = true;
      wire::Report report = LastReport(task.command.id());
      const absl::Status status = Answer(task, report);
      ++progress.done;
      progress.busy = false;
      outbox_.Send(status.ok() ? report : ErrorReport(task.command.id(), status));
    }
  }

  absl::Status Answer(const Task& task, wire::Report& report) {
    const wire::Command& command = task.command;
    if (command.has_tokenize()) {
      ASSIGN_OR_RETURN(*report.mutable_tokenized(), task.model->Tokenize(command.tokenize()));
    } else if (command.has_detokenize()) {
      ASSIGN_OR_RETURN(*report.mutable_detokenized(), task.model->Detokenize(command.detokenize()));
    } else if (command.has_unload()) {
      Unload(command.model());
    } else {
      ASSIGN_OR_RETURN(std::unique_ptr<EngineModel> model, engine_->Load(command.load()));
      *report.mutable_loaded() = model->Describe();
      const MutexLock lock(models_mutex_);
      models_.emplace(command.model(), std::move(model));
    }
    return absl::OkStatus();
  }

  void Unload(const std::string& name) {
    const std::shared_ptr<EngineModel> model = FindModel(name);
    {
      const MutexLock lock(models_mutex_);
      models_.erase(name);
    }
    // Other threads may still hold the model for a cancelled call. Wait for them, so that the model
    // is freed on this thread, where freeing does not stall any step.
    while (model.use_count() > 1) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    std::atomic_thread_fence(std::memory_order_acquire);
    if (model) outbox_.SendCheckpoints(name, model->TakeCheckpoints(/*unloading=*/true));
  }

  Inbox inbox_;
  Outbox outbox_;
  Stepper stepper_;
  Mailbox<Task> loads_;
  std::array<TextLane, kLanes> text_lanes_;
  ThreadProgress loading_;

  std::unique_ptr<Engine> engine_;
  Mutex models_mutex_;
  std::map<std::string, std::shared_ptr<EngineModel>> models_ ABSL_GUARDED_BY(models_mutex_);
};

}  // namespace

void Serve(int fd, const EngineFactory& open_engine) {
  std::signal(SIGPIPE, SIG_IGN);
  // A limit on the size of files applies to checkpoints too, and must only make them fail.
  std::signal(SIGXFSZ, SIG_IGN);
  Worker(fd).Run(open_engine);
}

}  // namespace drover
