#pragma once

#include <set>
#include <span>

#include "daemon/pool/checkpoint_keeper.h"
#include "daemon/pool/device_set.h"

namespace drover {

// Records each running job's progress, so that the job can resume on another worker. When a worker
// is lost, decides for each of its jobs whether it resumes, starts over or fails. Used on the
// host's thread only.
class Recovery {
 public:
  // All references must outlive this object. `events` is told when a request fails as poison.
  Recovery(DeviceSet& devices, RequestRegistry& requests, CheckpointKeeper& checkpoints,
           const Supervision& rules, const Host& host, Supervisor::Listener& events)
      : devices_(devices),
        requests_(requests),
        checkpoints_(checkpoints),
        rules_(rules),
        host_(host),
        events_(events) {}

  // As in Supervisor::Listener.
  void OnCallReport(Ticket ticket, const wire::Report& report);
  void OnCallsLost(Supervisor& from, std::span<const Ticket> tickets, v1::Crash* crash,
                   bool only_calls);
  void OnCrashExcused(const Supervisor& from, uint64_t crash);

  // Fails each job that has crashed `poison_crashes` workers alone, once the last device has passed
  // its trial without it. If that device is out of service instead, the job goes on.
  void JudgeAccused();

 private:
  void RecordProgress(Job& job, const wire::Progress& progress);
  void MeasureSpeed(Job& job, int tokens);
  void FailAsPoison(Ticket ticket, Supervisor& last);

  DeviceSet& devices_;
  RequestRegistry& requests_;
  CheckpointKeeper& checkpoints_;
  const Supervision& rules_;
  const Host& host_;
  Supervisor::Listener& events_;
  std::set<Ticket> accused_;  // The jobs that have an `accuser`, and some that are closed.
};

}  // namespace drover
