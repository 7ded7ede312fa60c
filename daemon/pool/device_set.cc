#include "daemon/pool/device_set.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "daemon/supervisor/memory_shares.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover {

absl::StatusOr<Supervisor*> DeviceSet::Find(std::string_view name) {
  std::vector<std::string> names;
  for (const auto& device : devices_) {
    if (absl::EqualsIgnoreCase(device->name(), name)) return device.get();
    names.push_back(device->name());
  }
  return Failure(Reason::kDeviceNotFound, "there is no device named ", Quoted(name),
                 "; the devices are ", absl::StrJoin(names, ", "));
}

void DeviceSet::Reconfigure(const std::vector<DeviceSettings>& devices, absl::Duration model_turn) {
  configured_.clear();
  for (const DeviceSettings& settings : devices) {
    configured_.insert(settings.name);
    auto device = std::ranges::find(devices_, settings.name, &Supervisor::name);
    if (device == devices_.end())
      device =
          devices_.insert(device, std::make_unique<Supervisor>(settings, rules_, host_, listener_));
    if (stopping_.erase(settings.name) > 0) (*device)->Enable();
    (*device)->Reconfigure(settings, model_turn);
  }
}

void DeviceSet::Assign(const ModelRegistry& models) {
  for (const auto& device : devices_) device->Assign(models.AssignmentsFor(device->name()));
  std::map<std::string, Placed> before = std::exchange(placed_, {});
  for (const auto& [name, model] : models.all()) {
    const ModelSettings& settings = *model.current.settings;
    Placed& old = before[name];
    if (old.settings && !SameLoadSettings(*old.settings, settings)) old.replicas.clear();
    Placed& placed = placed_[name] = {model.current.settings};
    for (const auto& device : devices_) {
      if (std::ranges::count(settings.devices, device->name()) == 0) continue;
      const auto kept = std::ranges::find(old.replicas, device.get(), &Replica::device);
      placed.replicas.push_back(kept == old.replicas.end() ? Replica{device.get()}
                                                           : std::move(*kept));
      placed.replicas.back().fallback = std::ranges::count(settings.fallback, device->name()) > 0;
    }
  }
}

bool DeviceSet::RemoveUnused(RequestRegistry& requests) {
  const auto can_go = [&](const std::unique_ptr<Supervisor>& device) {
    if (!device->models().all().empty() || configured_.contains(device->name())) return false;
    stopping_.insert(device->name());
    device->Disable(/*now=*/true);
    if (device->State() != v1::WORKER_STATE_DISABLED) return false;
    stopping_.erase(device->name());
    requests.ForgetDevice(*device);
    return true;
  };
  return std::erase_if(devices_, can_go) > 0;
}

void DeviceSet::UpdateDemand(const RequestRegistry& requests) {
  for (const auto& [name, placed] : placed_) {
    const bool wanted = requests.CountsOf(name).current() > 0;
    for (const Replica& replica : placed.replicas)
      replica.device->SetDemand(name, wanted && (!replica.fallback || FallsBack(name)));
  }
}

void DeviceSet::ShareRam() {
  if (devices_.size() == 1) return devices_[0]->SetRamShare(0);
  std::vector<Supervisor*> sharing;
  std::vector<RamUser> users;
  uint64_t ram = 0;
  for (const auto& device : devices_) {
    device->SetRamShare(0);
    const bool cpu = IsCpu(device->settings());
    if (cpu) ram = std::max(ram, device->info().memory);
    if (!cpu && !device->info().uses_ram) continue;
    sharing.push_back(device.get());
    users.push_back({device->models().all(), device->settings().memory_budget});
  }
  if (users.size() < 2 || ram == 0) return;
  const std::vector<uint64_t> budgets = DivideRam(users, DefaultBudget(ram));
  for (size_t i = 0; i < sharing.size(); ++i) sharing[i]->SetRamShare(budgets[i]);
}

void DeviceSet::RestartOutdated(const ModelRegistry& models) {
  for (const auto& [name, placed] : placed_) {
    for (const Replica& replica : placed.replicas) {
      Supervisor& device = *replica.device;
      if (device.Serves(name) &&
          !SameModel(*device.model(name).description(), *models.Get(name).description))
        device.Restart(/*now=*/false);
    }
  }
}

void DeviceSet::ForgetPrompts(const Supervisor& device) {
  for (auto& [name, placed] : placed_) {
    for (Replica& replica : placed.replicas) {
      if (replica.device == &device) replica.recent.Clear();
    }
  }
}

bool DeviceSet::FallsBack(const std::string& model) const {
  return std::ranges::all_of(ReplicasOf(model), [&](const Replica& replica) {
    return replica.fallback || replica.device->HasFailed(model);
  });
}

absl::Status DeviceSet::Availability(const ModelRegistry::Model& model) const {
  const std::string& name = model.current.settings->name;
  const auto wait = [](const absl::Status& status) {
    return RetryAfterOf(status).value_or(absl::InfiniteDuration());
  };
  absl::Status best;
  if (model.file_problem.ok()) {
    for (const Replica& replica : ReplicasOf(name)) {
      absl::Status status = replica.device->Availability(name);
      if (status.ok()) return status;
      if (best.ok() || wait(status) < wait(best)) best = status;
    }
  } else {
    best =
        WithRetryAfter(Failure(Reason::kModelUnavailable, Printable(model.file_problem.message())),
                       rules_.quarantine_retry);
  }
  return WithContext(best, absl::StrCat("model ", Quoted(name), " is unavailable"));
}

}  // namespace drover
