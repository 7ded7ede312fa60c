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
#include "daemon/supervisor/context_choice.h"

namespace drover {

// One model on one device, with the measurements used to choose between devices.
struct Replica {
  Supervisor* device;
  bool fallback = false;  // Used only while all of the model's primary devices have failed.
  RecentPrompts recent;
  TimePerToken time_per_token;
};

// Owns the supervisors, and knows which of them serve each model. Used on the host's thread only.
class DeviceSet {
 public:
  // All references must outlive this object.
  DeviceSet(const Supervision& rules, Host& host, Supervisor::Listener& listener)
      : rules_(rules), host_(host), listener_(listener) {}

  const std::vector<std::unique_ptr<Supervisor>>& all() const { return devices_; }
  // Finds a device by name, ignoring case. The error lists the known devices.
  absl::StatusOr<Supervisor*> Find(std::string_view name);

  // A device that is no longer in `devices` is kept for as long as a model is assigned to it.
  void Reconfigure(const std::vector<DeviceSettings>& devices, absl::Duration model_turn);
  // Assigns each device its models. Must be called after every change to the registry.
  void Assign(const ModelRegistry& models);
  // Stops the workers of devices that are no longer configured and have no models, and destroys the
  // supervisors whose workers have stopped. Returns true if it destroyed any.
  bool RemoveUnused(RequestRegistry& requests);
  // Tells each device which of its on-demand models have requests.
  void UpdateDemand(const RequestRegistry& requests);
  // Chooses the models' contexts, and divides the RAM among the devices that use it, if there are
  // several.
  void ShareRam();
  // For undoing a reload that has lowered contexts.
  const Contexts& kept_contexts() const { return kept_contexts_; }
  void RestoreContexts(const Contexts& contexts);
  // When one worker has loaded a newer file of a model, restarts the workers that still have the
  // old file, since they would get no more requests.
  void RestartOutdated(const ModelRegistry& models);
  // Clears the estimate of a device's prefix cache, after its worker was stopped.
  void ForgetPrompts(const Supervisor& device);

  std::span<Replica> ReplicasOf(const std::string& model) { return placed_.at(model).replicas; }
  std::span<const Replica> ReplicasOf(const std::string& model) const {
    return placed_.at(model).replicas;
  }
  // Whether the model's fallback devices are in use.
  bool FallsBack(const std::string& model) const;
  // OK if some worker serves the model, or may soon. Otherwise the error with the shortest retry
  // delay.
  absl::Status Availability(const ModelRegistry::Model& model) const;

 private:
  struct Placed {
    ModelSettingsPtr settings;  // The settings under which the replicas were measured.
    uint64_t version = 0;
    std::vector<Replica> replicas;
  };

  // All that ShareRam() depends on, apart from settings and files.
  std::vector<uint64_t> SharingInputs() const;
  // `ram_shares` has the part of the RAM in which contexts may grow, for each device that shares
  // it.
  void UpdateContexts(const std::map<const Supervisor*, uint64_t>& ram_shares);

  const Supervision& rules_;
  Host& host_;
  Supervisor::Listener& listener_;
  std::vector<std::unique_ptr<Supervisor>> devices_;
  std::set<std::string> configured_;
  std::set<std::string> stopping_;  // The devices that RemoveUnused() has disabled.
  std::map<std::string, Placed> placed_;
  Contexts kept_contexts_;  // Of the models that have been loaded with their current version.
  // At the last ShareRam(), which runs for every token. Cleared when settings or files change.
  std::vector<uint64_t> sharing_inputs_;
};

}  // namespace drover
