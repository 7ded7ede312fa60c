#include "daemon/pool/status.h"

#include <algorithm>

#include "lib/text/display.h"

namespace drover {
namespace {

absl::Duration TimeToUnload(const PlacedModel& placed, absl::Time now) {
  if (placed.pinned()) return absl::InfiniteDuration();
  return placed.in_demand() ? placed.idle_limit()
                            : placed.idle_limit() - (now - placed.times().idle_since);
}

void AddResidency(const PlacedModel& placed, absl::Time now, ModelStatus& status) {
  status.memory_bytes += placed.Bytes();
  if (!placed.on_cpu()) status.accelerator_bytes += placed.Bytes();
  status.unloads_in = std::max(status.unloads_in, TimeToUnload(placed, now));
}

}  // namespace

std::vector<ModelStatus> OnlyConfigured(std::span<const ModelStatus> models) {
  std::vector<ModelStatus> configured;
  std::ranges::copy_if(models, std::back_inserter(configured), &ModelStatus::configured);
  return configured;
}

const ModelStatus* FindUnhealthy(std::span<const ModelStatus> models) {
  const auto found = std::ranges::find_if(models, [](const ModelStatus& model) {
    return model.configured && !model.InService() && !model.arriving;
  });
  return found == models.end() ? nullptr : &*found;
}

ModelStatus StatusOfModel(const std::string& name, const ModelRegistry& models,
                          const DeviceSet& devices, const RequestRegistry& requests,
                          absl::Time now) {
  const ModelRegistry::Model& model = models.Get(name);
  const std::span<const Replica> replicas = devices.ReplicasOf(name);
  ModelStatus status{.settings = model.current.settings,
                     .problem = devices.Availability(model),
                     .has_file = model.file_problem.ok(),
                     .configured = model.latest().settings->configured,
                     .description = model.KnownDescription(),
                     .last_used = model.last_used,
                     .pinned = !models.IsOnDemand(name)};
  if (model.current.file) {
    status.footprint = model.current.file->footprint;
    status.real_path = model.current.file->real_path;
  }
  if (!replicas.empty()) status.context = replicas.front().device->model(name).context();
  if (status.context == 0 && model.description) status.context = model.description->context();
  for (const Replica& replica : replicas) {
    if (replica.device->Serves(name)) AddResidency(replica.device->model(name), now, status);
  }
  status.failing =
      std::ranges::all_of(replicas, [&](const Replica& r) { return r.device->HasFailed(name); });
  const auto exact_on = [&](const Replica& r) { return r.device->model(name).exact_on(); };
  status.exact = std::ranges::all_of(replicas, [&](const Replica& r) {
    return !exact_on(r).empty() && exact_on(r) == exact_on(replicas.front());
  });

  int64_t tokens = 0;
  for (const auto& [ticket, job] : requests.all()) {
    if (job.model != name || !job.needs_slot) continue;
    const bool running = job.holds_slot();
    ++(running ? status.running : status.waiting);
    const wire::Generate& call = job.command.generate();
    if (running)
      tokens += call.prompt_size() + call.reply_size() + wire::EstimateTokens(call.text().size());
  }
  const int64_t serving =
      std::ranges::count_if(replicas, [&](const Replica& r) { return r.device->Serves(name); });
  const int64_t capacity =
      model.description ? serving * status.settings->slots * model.description->context() : 0;
  if (capacity > 0)
    status.cache_use = std::min(1.0, static_cast<double>(tokens) / static_cast<double>(capacity));

  if (!status.problem.ok()) {
    status.state = v1::MODEL_STATE_UNAVAILABLE;
  } else if (serving > 0) {
    status.state = v1::MODEL_STATE_READY;
  } else if (!status.pinned && model.current.file && requests.CountsOf(name).total == 0) {
    status.state = v1::MODEL_STATE_UNLOADED;
  }
  return status;
}

v1::ListLoadedModelsResponse StatusOfLoaded(const DeviceSet& devices, absl::Time now) {
  v1::ListLoadedModelsResponse list;
  for (const auto& device : devices.all()) {
    for (const PlacedModel& placed : device->models().all()) {
      if (!placed.description()) continue;
      v1::LoadedModel& model = *list.add_models();
      model.set_name(placed.name());
      model.set_device(device->name());
      model.set_memory_bytes(placed.Bytes());
      model.set_slots(placed.settings().slots);
      model.set_context_size(placed.description()->context());
      model.set_running_requests(device->calls().Running(&placed.name()));
      model.set_pinned(placed.pinned());
      if (const absl::Duration left = TimeToUnload(placed, now);
          left != absl::InfiniteDuration() && !placed.in_demand())
        SetProtoDuration(std::max(left, absl::ZeroDuration()), *model.mutable_unloads_in());
    }
  }
  return list;
}

v1::ListWorkersResponse StatusOfWorkers(const ModelRegistry& models, const DeviceSet& devices,
                                        const RequestRegistry& requests) {
  v1::ListWorkersResponse list;
  list.set_version(DROVER_VERSION);
  bool healthy = true;
  for (const auto& device : devices.all()) {
    v1::Worker& worker = *list.add_workers() = device->Status();
    healthy = healthy && worker.state() == v1::WORKER_STATE_READY;
    for (v1::WorkerModel& model : *worker.mutable_models()) {
      worker.set_queued_requests(worker.queued_requests() + requests.queue().Count(model.name()));
      const ModelRegistry::Model& known = models.Get(model.name());
      if (!known.file_problem.ok()) model.set_error(Printable(known.file_problem.message()));
      if (!known.latest().settings->configured) continue;
      healthy = healthy && (model.ready() || (model.on_demand() && model.error().empty()));
    }
  }
  list.set_healthy(healthy);
  return list;
}

}  // namespace drover
