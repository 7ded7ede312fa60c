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
  sharing_inputs_.clear();
  for (const auto& device : devices_) device->Assign(models.AssignmentsFor(device->name()));
  std::map<std::string, Placed> before = std::exchange(placed_, {});
  for (const auto& [name, model] : models.all()) {
    const ModelSettings& settings = *model.current.settings;
    Placed& old = before[name];
    if (old.settings && !SameLoadSettings(*old.settings, settings)) old.replicas.clear();
    if (old.replicas.empty() || old.version != model.changes) kept_contexts_.erase(name);
    Placed& placed = placed_[name] = {model.current.settings, model.changes};
    for (const auto& device : devices_) {
      if (std::ranges::count(settings.devices, device->name()) == 0) continue;
      const auto kept = std::ranges::find(old.replicas, device.get(), &Replica::device);
      placed.replicas.push_back(kept == old.replicas.end() ? Replica{device.get()}
                                                           : std::move(*kept));
      placed.replicas.back().fallback = std::ranges::count(settings.fallback, device->name()) > 0;
    }
  }
  std::erase_if(kept_contexts_, [&](const auto& kept) { return !placed_.contains(kept.first); });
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

void DeviceSet::RestoreContexts(const Contexts& contexts) {
  sharing_inputs_.clear();
  for (const auto& [name, context] : contexts) {
    if (placed_.contains(name)) kept_contexts_[name] = context;
  }
}

std::vector<uint64_t> DeviceSet::SharingInputs() const {
  std::vector<uint64_t> inputs;
  for (const auto& device : devices_) {
    inputs.insert(inputs.end(), {device->info().memory, device->info().uses_ram ? 1U : 0U});
    for (const PlacedModel& model : device->models().all())
      inputs.push_back(2 * static_cast<uint64_t>(model.state()) + (model.in_demand() ? 1 : 0));
  }
  return inputs;
}

void DeviceSet::ShareRam() {
  std::vector<uint64_t> inputs = SharingInputs();
  if (inputs == sharing_inputs_) return;
  sharing_inputs_ = std::move(inputs);
  std::vector<Supervisor*> sharing;
  std::vector<RamUser> users;
  uint64_t ram = 0;
  for (const auto& device : devices_) {
    device->SetRamShare(0);
    const bool cpu = IsCpu(device->settings());
    if (cpu) ram = std::max(ram, device->info().memory);
    if (!cpu && !device->info().uses_ram) continue;
    sharing.push_back(device.get());
    users.push_back({device->models().all()});
  }
  if (users.size() < 2 || ram == 0) return UpdateContexts({});
  // Without the devices' own budgets, which may add up to more than the RAM.
  const std::vector<uint64_t> shares = DivideRamAmongConfigured(users, DefaultBudget(ram));
  std::map<const Supervisor*, uint64_t> ram_shares;
  for (size_t i = 0; i < sharing.size(); ++i) {
    ram_shares[sharing[i]] = shares[i];
    users[i].own_budget = sharing[i]->settings().memory_budget;
  }
  UpdateContexts(ram_shares);
  const std::vector<uint64_t> budgets = DivideRam(users, DefaultBudget(ram));
  for (size_t i = 0; i < sharing.size(); ++i) sharing[i]->SetRamShare(budgets[i]);
}

void DeviceSet::UpdateContexts(const std::map<const Supervisor*, uint64_t>& ram_shares) {
  std::vector<DeviceRoom> rooms;
  std::set<const Supervisor*> unknown;
  for (const auto& device : devices_) {
    uint64_t budget = BudgetOf(device->settings(), device->info().memory, /*ram_share=*/0);
    if (const auto share = ram_shares.find(device.get()); share != ram_shares.end())
      budget = budget > 0 ? std::min(budget, share->second) : share->second;
    if (budget == 0) unknown.insert(device.get());
    rooms.push_back({device->models().all(), budget, device->settings().memory_limit});
  }
  const Contexts contexts = ChooseContexts(rooms, kept_contexts_);
  for (const auto& [name, placed] : placed_) {
    const auto chosen = contexts.find(name);
    const auto kept = kept_contexts_.find(name);
    const int context = chosen != contexts.end()       ? chosen->second
                        : kept != kept_contexts_.end() ? kept->second
                                                       : 0;
    // Until the model gets a request, a device that has yet to open may still lower its context.
    const bool all_known = std::ranges::none_of(
        placed.replicas, [&](const Replica& replica) { return unknown.contains(replica.device); });
    bool keep = kept != kept_contexts_.end();
    for (const Replica& replica : placed.replicas) {
      replica.device->SetContext(name, context);
      const PlacedModel& model = replica.device->model(name);
      keep =
          keep || (model.state() == PlacedModel::State::kReady && (all_known || model.in_demand()));
    }
    if (keep && context > 0) kept_contexts_[name] = context;
  }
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
