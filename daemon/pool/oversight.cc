// The state of workers and models, for operators.
#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "daemon/pool/pool.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover {

void Pool::OnEvent(Supervisor& from, v1::Event event) {
  if (event.kind() == v1::EVENT_KIND_MODEL_READY && !from.model(event.model()).leaving) {
    DescriptionPtr& known = models_.at(event.model()).description;
    const DescriptionPtr& loaded = from.model(event.model()).description;
    if (!known || known->fingerprint() != loaded->fingerprint()) known = loaded;
  }
  if (event.request_id().empty()) changed_ = true;
  SetProtoTime(host_.WallTime(), *event.mutable_time());
  event.set_device(from.name());
  event.set_state(from.State());
  observers_.on_event(event);
}

void Pool::EmitFor(const Job& job, Supervisor& device, v1::EventKind kind,
                   const std::string& message) {
  v1::Event event;
  event.set_kind(kind);
  event.set_model(job.model->settings->name);
  event.set_request_id(job.request_id);
  event.set_message(message);
  OnEvent(device, std::move(event));
}

// When one worker has loaded a newer file, the others follow, or they would get no more requests.
void Pool::ReplaceOutdated() {
  for (const auto& [name, model] : models_) {
    for (const Replica& replica : model.replicas) {
      if (replica.device->Serves(name) && replica.device->model(name).description->fingerprint() !=
                                              model.description->fingerprint()) {
        replica.device->Restart(/*now=*/false);
      }
    }
  }
}

std::vector<ModelStatus> Pool::Models() const {
  std::vector<ModelStatus> list;
  for (const ModelSettings& settings : settings_.models) {
    const Model& model = models_.at(settings.name);
    ModelStatus& status = list.emplace_back(ModelStatus{.settings = model.settings,
                                                        .problem = Availability(model),
                                                        .has_file = model.file_problem.ok(),
                                                        .description = model.description,
                                                        .pinned = model.pinned});
    status.failing = std::ranges::all_of(
        model.replicas, [&](const Replica& r) { return r.device->HasFailed(settings.name); });
    const auto exact_on = [&](const Replica& r) { return r.device->model(settings.name).exact_on; };
    status.exact = std::ranges::all_of(model.replicas, [&](const Replica& r) {
      return !exact_on(r).empty() && exact_on(r) == exact_on(model.replicas.front());
    });
    int64_t tokens = 0;
    for (const auto& [ticket, job] : jobs_) {
      if (job.model != &model || !job.generates) continue;
      const bool running = job.device != nullptr && wire::TakesSlot(job.command.body_case());
      ++(running ? status.running : status.waiting);
      if (running)
        tokens += job.command.generate().prompt_size() + job.command.generate().reply_size() +
                  wire::EstimateTokens(job.command.generate().text().size());
    }
    const auto serving = std::ranges::count_if(
        model.replicas, [&](const Replica& r) { return r.device->Serves(settings.name); });
    if (serving > 0 && model.description && model.description->context() > 0) {
      status.cache_use = std::min(
          1.0, static_cast<double>(tokens) / static_cast<double>(serving * model.settings->slots *
                                                                 model.description->context()));
    }
    if (!status.problem.ok()) {
      status.state = v1::MODEL_STATE_UNAVAILABLE;
    } else if (serving > 0) {
      status.state = v1::MODEL_STATE_READY;
    } else if (!model.pinned && model.file && model.generating + model.others == 0) {
      status.state = v1::MODEL_STATE_UNLOADED;
    }
  }
  return list;
}

v1::ListWorkersResponse Pool::Workers() const {
  v1::ListWorkersResponse list;
  list.set_version(DROVER_VERSION);
  bool healthy = !stopping();
  for (const auto& device : devices_) {
    v1::Worker& worker = *list.add_workers() = device->Status();
    healthy = healthy && worker.state() == v1::WORKER_STATE_READY;
    for (v1::WorkerModel& model : *worker.mutable_models()) {
      worker.set_queued_requests(worker.queued_requests() + waiting_.Count(model.name()));
      const absl::Status& problem = models_.at(model.name()).file_problem;
      if (!problem.ok()) model.set_error(Printable(problem.message()));
      healthy = healthy && (model.ready() || (model.on_demand() && model.error().empty()));
    }
  }
  list.set_healthy(healthy);
  return list;
}

absl::StatusOr<Supervisor*> Pool::FindDevice(std::string_view name) {
  std::vector<std::string> names;
  for (const auto& device : devices_) {
    if (absl::EqualsIgnoreCase(device->name(), name)) return device.get();
    names.push_back(device->name());
  }
  return Failure(Reason::kDeviceNotFound, "there is no device named ", Quoted(name),
                 "; the devices are ", absl::StrJoin(names, ", "));
}

}  // namespace drover
