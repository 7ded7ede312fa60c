#pragma once

#include <set>

#include "daemon/pool/device_set.h"

namespace drover {

// Moves waiting jobs on: gives them their model's description, places their commands on workers, or
// fails those that have nothing left to wait for. Used on the host's thread only.
class Dispatcher {
 public:
  // All references must outlive it. `events` gets the events of resumed requests.
  Dispatcher(const ModelRegistry& models, DeviceSet& devices, RequestRegistry& requests,
             const Limits& limits, const Host& host, Supervisor::Listener& events)
      : models_(models),
        devices_(devices),
        requests_(requests),
        limits_(limits),
        host_(host),
        events_(events) {}

  // Moves at most one job on, because callers open and close jobs meanwhile. The owner calls it
  // again while the request registry has changed, so a freed slot always goes to the oldest job.
  void Run();
  // When to call Run() even if nothing has changed.
  absl::Time next_deadline() const { return next_deadline_; }

 private:
  void Consider(Ticket ticket, Job& job);
  bool CanTake(const Replica& replica, const Job& job);
  int UnresumableJobsOn(const Supervisor& device) const;
  Replica* ChooseReplica(const Job& job);
  void Place(Ticket ticket, Job& job, Replica& replica);
  void ExpireLongestWait();

  const ModelRegistry& models_;
  DeviceSet& devices_;
  RequestRegistry& requests_;
  const Limits& limits_;
  const Host& host_;
  Supervisor::Listener& events_;
  absl::Time next_deadline_ = absl::InfiniteFuture();
  // Within one Run(): devices on which a suspect is waiting for unresumable replies to end. They
  // start no more of those.
  std::set<const Supervisor*> awaited_;
};

}  // namespace drover
