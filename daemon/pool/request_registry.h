#pragma once

#include <map>
#include <set>
#include <string>

#include "daemon/pool/job.h"
#include "daemon/pool/queue.h"

namespace drover {

// The one owner of each admitted request: its id, caller, blame, command and reply so far. Every
// change of a job's state goes through here, which keeps the queue, the workers' calls and the
// counts in step with it. Used on the host's thread only.
class RequestRegistry {
 public:
  // The open jobs of one model.
  struct Counts {
    int total() const { return with_slot + without_slot; }
    // Those that the model's current version must serve.
    int current() const { return total() - deferred; }

    int with_slot = 0;
    int without_slot = 0;
    int deferred = 0;  // Of both kinds.
  };

  // `host` must outlive it.
  explicit RequestRegistry(const Host& host) : host_(host) {}

  // The job's state is kDeferred or kAwaitingModel.
  Ticket Add(Job job);
  // Null once it is closed.
  Job* Find(Ticket ticket);
  Job& Get(Ticket ticket) { return jobs_.at(ticket); }
  const std::map<Ticket, Job>& all() const { return jobs_; }
  const Queue& queue() const { return queue_; }
  Counts CountsOf(const std::string& model) const;
  // Whether the device's worker is running a suspect, and so takes nothing else.
  bool IsIsolated(const Supervisor& device) const { return isolated_.contains(&device); }

  // The event must be possible in the job's state. For kPlaced, use Place().
  void Apply(Ticket ticket, job_lifecycle::Event event);
  // Sends the job's command to the device.
  void Place(Ticket ticket, Supervisor& device, bool isolated);
  void EndIsolation(Job& job);
  void ReleaseDeferred(const std::string& model);

  // Cancels whatever the job is doing. Its caller hears nothing more.
  void Close(Ticket ticket);
  // Closes the job, and then tells its caller.
  void Fail(Ticket ticket, const absl::Status& status);
  // The device is about to be destroyed. It has no running jobs.
  void ForgetDevice(const Supervisor& device);

  // Whether something has changed, since ClearChanged(), that may let a waiting job go on.
  bool changed() const { return changed_; }
  void ClearChanged() { changed_ = false; }

 private:
  void Enter(Ticket ticket, Job& job);
  void Leave(Ticket ticket, Job& job);

  const Host& host_;
  std::map<Ticket, Job> jobs_;
  Ticket last_ticket_ = 0;
  Queue queue_;
  std::map<std::string, Counts> counts_;
  std::set<const Supervisor*> isolated_;
  bool changed_ = false;
};

}  // namespace drover
