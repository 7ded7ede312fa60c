#include "worker/loop/stepper.h"

namespace drover {

void Stepper::Run() {
  while (true) {
    std::list<Task> tasks = tasks_.TakeAll(/*wait=*/busy_.empty());
    progress_.busy = true;
    for (; !tasks.empty(); tasks.pop_front()) Apply(tasks.front());
    std::erase_if(busy_, [](const auto& entry) { return !entry.second.model->Busy(); });
    if (!busy_.empty()) StepNextModel();
    progress_.busy = false;
  }
}

void Stepper::Apply(const Task& task) {
  const uint64_t id = task.command.id();
  if (task.command.has_cancel()) {
    if (const auto call = running_.extract(id)) call.mapped().model->Cancel(id);
    return;
  }
  if (task.command.has_probe()) {
    if (const absl::Status status = task.model->Probe(); !status.ok())
      ExitWorker(1, status.message());
    ++progress_.done;
    wire::Report report = LastReport(id);
    report.mutable_probed();
    report.set_exact(task.model->IsExact());
    outbox_.Send(report);
  } else if (const absl::Status status =
                 task.command.has_encode()
                     ? task.model->StartEncode(id, task.command.encode())
                     : task.model->Start(id, task.command.generate(), task.checkpoint);
             !status.ok()) {
    outbox_.Send(ErrorReport(id, status));
  } else {
    running_.emplace(id, Running{task.model.get()});
    busy_.emplace(task.model.get(), BusyModel{task.command.model(), task.model});
    SendCheckpoints(task.command.model(), *task.model);
  }
}

void Stepper::StepNextModel() {
  const auto next = busy_.upper_bound(last_stepped_);
  const BusyModel& busy = (next == busy_.end() ? busy_.begin() : next)->second;
  EngineModel& model = *busy.model;
  last_stepped_ = &model;
  std::vector<wire::Report> reports;
  const absl::Status status = model.Step(/*others_waiting=*/busy_.size() > 1, reports);
  // Whether a request or the device is at fault is for the daemon to find out.
  if (!status.ok()) ExitWorker(1, status.message());
  ++progress_.done;
  for (wire::Report& report : reports) {
    report.set_sequence(running_.at(report.id()).next_sequence++);
    if (report.last()) running_.erase(report.id());
  }
  outbox_.Send(reports);
  SendCheckpoints(busy.name, model);
}

void Stepper::SendCheckpoints(const std::string& name, EngineModel& model) {
  while (true) {
    std::vector<CheckpointFile> made = model.TakeCheckpoints(/*unloading=*/false);
    if (made.empty()) return;
    outbox_.SendCheckpoints(name, std::move(made));
  }
}

}  // namespace drover
