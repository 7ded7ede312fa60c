// Models and devices that come, change and go while requests run.
#include <algorithm>
#include "daemon/pool/pool.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover {

void Pool::Reconfigure(const Settings& settings) {
  settings_ = settings;
  changed_ = true;
  for (const DeviceSettings& device : settings.devices) {
    auto known = std::ranges::find(devices_, device.name, &Supervisor::name);
    if (known == devices_.end()) {
      Supervisor::Listener& listener = *this;
      known = devices_.insert(known,
                              std::make_unique<Supervisor>(device, std::vector<ModelSettings>(),
                                                           settings_.supervision, host_, listener));
    } else if (!(*known)->HasModels()) {
      (*known)->Enable();  // It was on its way out.
    }
    (*known)->Reconfigure(device, settings.limits.model_turn);
  }
  for (auto& [name, model] : models_) {
    model.retired = std::ranges::count(settings.models, name, &ModelSettings::name) == 0;
  }
  for (const ModelSettings& wanted : settings.models) {
    const auto shared = std::make_shared<const ModelSettings>(wanted);
    Model& model = models_[wanted.name];
    if (!model.settings || model.settings->on_demand != wanted.on_demand)
      model.pinned = !wanted.on_demand;
    if (model.settings && !LoadsAlike(*model.settings, wanted)) {
      if (!model.next || model.next->source != wanted.source)
        model.next_file = wanted.source == model.settings->source ? model.file : std::nullopt;
      model.next = shared;
    } else {
      model.settings = shared;
      model.next.reset();
      model.next_file.reset();
      PlaceModel(model, /*reload=*/false);
    }
  }
}

void Pool::PlaceModel(Model& model, bool reload) {
  const ModelSettings& settings = *model.settings;
  const std::vector<Replica> before = std::exchange(model.replicas, {});
  for (const auto& device : devices_) {
    if (std::ranges::count(settings.devices, device->name()) == 0) {
      device->Remove(settings.name);
      continue;
    }
    const auto old = std::ranges::find(before, device.get(), &Replica::device);
    Replica& replica =
        model.replicas.emplace_back(old == before.end() || reload ? Replica{device.get()} : *old);
    replica.fallback = std::ranges::count(settings.fallback, device->name()) > 0;
    device->Place(settings, reload);
    device->Pin(settings.name, model.pinned);
    if (model.file) device->SetModelFile(settings.name, model.file);
  }
}

void Pool::SetModelFile(const std::string& source, const absl::StatusOr<ModelFile>& file) {
  changed_ = true;
  for (auto& [name, model] : models_) {
    if (model.next && model.next->source == source && file.ok()) model.next_file = *file;
    // A file that is already in use stays so, whatever has become of it on the disk.
    if (model.settings->source != source || (model.file && !file.ok())) continue;
    model.file_problem = file.status();
    if (file.ok()) model.file = *file;
    for (const Replica& replica : model.replicas) replica.device->SetModelFile(name, model.file);
  }
}

void Pool::AdvanceChanges() {
  for (auto next = models_.begin(); next != models_.end();) {
    Model& model = next->second;
    const int open = model.generating + model.others;
    if (model.retired && open == 0) {
      for (const auto& device : devices_) device->Remove(next->first);
      next = models_.erase(next);
      changed_ = true;
      continue;
    }
    ++next;
    if (model.next && model.next_file && open == model.held) {
      model.settings = std::exchange(model.next, nullptr);
      model.file = std::exchange(model.next_file, std::nullopt);
      model.file_problem = absl::OkStatus();
      model.description.reset();
      PlaceModel(model, /*reload=*/true);
      changed_ = true;
    }
    if (model.held == 0 || model.next_file) continue;
    for (auto& [ticket, job] : jobs_) job.held = job.held && job.model != &model;
    model.held = 0;
    needs_dispatch_ = true;
  }
  std::erase_if(devices_, [&](const std::unique_ptr<Supervisor>& device) {
    if (device->HasModels() ||
        std::ranges::count(settings_.devices, device->name(), &DeviceSettings::name) > 0)
      return false;
    device->Disable(/*now=*/true);
    if (device->State() != v1::WORKER_STATE_DISABLED) return false;
    for (auto& [ticket, job] : jobs_)
      std::erase_if(job.crashes, [&](const auto& crash) { return crash.first == device.get(); });
    return changed_ = true;
  });
}

void Pool::TellDemand() {
  for (const auto& [name, model] : models_) {
    const bool wanted = model.generating + model.others > model.held;
    for (const Replica& replica : model.replicas)
      replica.device->SetDemand(name, wanted && (!replica.fallback || FallsBack(model)));
  }
}

absl::Status Pool::Pin(const std::string& name, bool pinned) {
  const auto found = models_.find(name);
  if (found == models_.end())
    return Failure(Reason::kModelNotFound, "model ", Quoted(name), " has just been removed");
  Model& model = found->second;
  if (absl::Status availability = Availability(model);
      pinned && Is(availability, Reason::kModelTooLarge))
    return availability;
  model.pinned = pinned;
  for (const Replica& replica : model.replicas) {
    replica.device->Pin(name, pinned);
    if (!pinned) replica.device->Unload(name);
  }
  changed_ = true;
  return absl::OkStatus();
}

DescriptionPtr Pool::DescriptionOf(const std::string& model) const {
  const auto found = models_.find(model);
  return found == models_.end() || found->second.next ? nullptr : found->second.description;
}

}  // namespace drover
