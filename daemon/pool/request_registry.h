#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "daemon/pool/job.h"
#include "daemon/pool/queue.h"

namespace drover {

// Owns every admitted request: its id, caller, crash record, command and reply so far. Every change
// of a job's state goes through this class, which keeps the queue, the workers' calls and the
// counts consistent with it. Used on the host's thread only.
class RequestRegistry {
 public:
  // The open jobs of one model.
  struct Counts {
    // The jobs that the model's current version must serve.
    int current() const { return total - deferred; }

    int total = 0;
    int deferred = 0;
  };

  // `host` must outlive this object.
  RequestRegistry(const Host& host, std::function<void(const Job&)> on_closed)
      : host_(host), on_closed_(std::move(on_closed)) {}

  // Tickets rise with each job.
  Ticket last_ticket() const { return last_ticket_; }

  // The job's state must be kDeferred or kAwaitingModel.
  Ticket Add(Job job);
  // Null once the job is closed.
  Job* Find(Ticket ticket);
  Job& Get(Ticket ticket) { return jobs_.at(ticket); }
  const std::map<Ticket, Job>& all() const { return jobs_; }
  const Queue& queue() const { return queue_; }
  Counts CountsOf(const std::string& model) const;
  // The model's requests that need a slot, or those that do not.
  const FairShare& ShareOf(const std::string& model, bool needs_slot) const;
  bool IsBehindMoreUrgent(const Job& job) const {
    return ShareOf(job.model, job.needs_slot).HasMoreUrgentThan(job.claim.priority);
  }
  // The first job of each lane of the queue, in the order in which they should be served.
  std::vector<Ticket> Heads() const;
  // Whether the device's worker is running a suspect alone, and so accepts no other request.
  bool IsIsolated(const Supervisor& device) const { return isolated_.contains(&device); }

  // The event must be legal in the job's state. For kPlaced, call Place() instead.
  void Apply(Ticket ticket, job_lifecycle::Event event);
  // Sends the job's command to the device.
  void Place(Ticket ticket, Supervisor& device, bool isolated, SharedFd checkpoint);
  void EndIsolation(Job& job);
  void SetPromoted(Ticket ticket, bool promoted);
  // Call after changing a job's `blame` or `accuser`, which its lane of the queue depends on.
  void Refile(Ticket ticket);
  void ReleaseDeferred(const std::string& model);

  // Cancels and erases the job, if it is still open. Its caller gets no more callbacks.
  void Close(Ticket ticket, bool succeeded);
  // Closes the job, and then calls its caller's OnFailed().
  void Fail(Ticket ticket, const absl::Status& status);
  void FailAll(const std::string& model, const absl::Status& status);
  // Drops all references to a device that is about to be destroyed. It must have no running jobs.
  void ForgetDevice(const Supervisor& device);

  // Whether anything has changed since ClearChanged() that may let a waiting job advance.
  bool changed() const { return changed_; }
  void ClearChanged() { changed_ = false; }

 private:
  void Enter(Ticket ticket, Job& job);
  void Leave(Ticket ticket, Job& job);

  const Host& host_;
  std::function<void(const Job&)> on_closed_;
  std::map<Ticket, Job> jobs_;
  Ticket last_ticket_ = 0;
  Queue queue_;
  std::map<std::string, Counts> counts_;
  std::map<std::pair<std::string, bool>, FairShare> shares_;  // Holds no empty ones.
  std::set<const Supervisor*> isolated_;
  bool changed_ = false;
};

}  // namespace drover
