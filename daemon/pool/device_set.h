#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "daemon/pool/model_registry.h"
#include "daemon/pool/placement.h"
#include "daemon/pool/request_registry.h"

namespace drover {

// One model on one device, with what placement has measured there.
struct Replica {
  Supervisor* device;
  bool fallback = false;  // It is used only while the model's other devices have failed.
  RecentPrompts recent;
  TimePerToken pace;
};

// Owns the supervisors, and knows which of them serve each model. Used on the host's thread only.
class DeviceSet {
 public:
  // All references must outlive it.
  DeviceSet(const Supervision& rules, Host& host, Supervisor::Listener& listener)
      : rules_(rules), host_(host), listener_(listener) {}

  const std::vector<std::unique_ptr<Supervisor>>& all() const { return devices_; }
  // By name, in any letter case. A failure lists the devices.
  absl::StatusOr<Supervisor*> Find(std::string_view name);

  // A device that is left out stays for as long as some model is assigned to it.
  void Reconfigure(const std::vector<DeviceSettings>& devices, absl::Duration model_turn);
  // Gives each device its models. Must follow every change to the registry.
  void Assign(const ModelRegistry& models);
  // Stops the workers of devices that are neither configured nor used, and destroys those that have
  // stopped. True if it destroyed any.
  bool RemoveUnused(RequestRegistry& requests);
  // Tells each device which of its on-demand models have requests.
  void UpdateDemand(const RequestRegistry& requests);
  // When one worker has loaded a newer file of a model, restarts those that have the old one. They
  // would otherwise get no more requests.
  void RestartOutdated(const ModelRegistry& models);
  // The worker is gone, and its prefix cache with it.
  void ForgetPrompts(const Supervisor& device);

  std::span<Replica> ReplicasOf(const std::string& model) { return placed_.at(model).replicas; }
  std::span<const Replica> ReplicasOf(const std::string& model) const {
    return placed_.at(model).replicas;
  }
  // Whether the model's fallback devices are in use.
  bool FallsBack(const std::string& model) const;
  // OK if some worker serves the model, or soon may. Otherwise the refusal that will end soonest.
  absl::Status Availability(const ModelRegistry::Model& model) const;

 private:
  struct Placed {
    ModelSettingsPtr settings;  // Those that the replicas' measurements are for.
    std::vector<Replica> replicas;
  };

  const Supervision& rules_;
  Host& host_;
  Supervisor::Listener& listener_;
  std::vector<std::unique_ptr<Supervisor>> devices_;
  std::set<std::string> configured_;
  std::set<std::string> stopping_;  // Those that RemoveUnused() has disabled.
  std::map<std::string, Placed> placed_;
};

}  // namespace drover
