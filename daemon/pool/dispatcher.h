#pragma once

#include <set>

#include "daemon/pool/aging.h"
#include "daemon/pool/checkpoint_keeper.h"
#include "daemon/pool/device_set.h"

namespace drover {

// Advances waiting jobs: gives each its model's description, sends its command to a worker, if
// need be by preempting another job, or fails it if it times out or no worker can serve it. Used on
// the host's thread only.
class Dispatcher {
 public:
  // All references must outlive this object. `events` is told when a request is resumed.
  Dispatcher(const ModelRegistry& models, DeviceSet& devices, RequestRegistry& requests,
             CheckpointKeeper& checkpoints, const Limits& limits, const Host& host,
             Supervisor::Listener& events)
      : models_(models),
        devices_(devices),
        requests_(requests),
        checkpoints_(checkpoints),
        limits_(limits),
        host_(host),
        events_(events) {}

  // Advances at most one job, because a JobCaller callback may open or close other jobs. The owner
  // calls Run() again for as long as RequestRegistry::changed(), so a freed slot always goes to the
  // first job of RequestRegistry::Heads().
  void Run();
  // When to call Run() even if nothing has changed.
  absl::Time next_deadline() const { return next_deadline_; }

 private:
  void Consider(Ticket ticket, Job& job);
  bool Accepts(const Replica& replica, const Job& job);
  bool CanTake(const Replica& replica, const Job& job);
  bool Preempt(Ticket ticket, Job& job);
  int UnresumableJobsOn(const Supervisor& device) const;
  Replica* ChooseReplica(const Job& job);
  void Place(Ticket ticket, Job& job, Replica& replica);
  void ExpireLongestWait();

  const ModelRegistry& models_;
  DeviceSet& devices_;
  RequestRegistry& requests_;
  CheckpointKeeper& checkpoints_;
  const Limits& limits_;
  const Host& host_;
  Supervisor::Listener& events_;
  Aging aging_{requests_};
  absl::Time next_deadline_ = absl::InfiniteFuture();
  // The devices on which a suspect (see blame.h) is waiting for unresumable replies to finish. No
  // new unresumable replies are started on them. Rebuilt by each Run().
  std::set<const Supervisor*> awaited_;
};

}  // namespace drover
