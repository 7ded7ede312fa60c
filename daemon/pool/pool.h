#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "daemon/pool/blame.h"
#include "daemon/pool/placement.h"
#include "daemon/pool/queue.h"
#include "daemon/supervisor/supervisor.h"
#include "drover/v1/inference.pb.h"

namespace drover {

// What the pool knows of a model as a whole.
struct ModelStatus {
  std::shared_ptr<const ModelSettings> settings;
  v1::ModelState state = v1::MODEL_STATE_LOADING;
  absl::Status problem;        // Why it is unavailable.
  bool has_file = false;       // Or may yet get one: the store has reported no failure.
  DescriptionPtr description;  // Null until it has been loaded once.
  bool pinned = true;
  bool failing = false;  // All of its devices have failed, and are being tried again.
  bool exact = false;    // Its results are, and are the same on all of its devices.
  int running = 0;
  int waiting = 0;
  double cache_use = 0;  // The share of its slots' tokens that running requests hold.

  // What health asks of it.
  bool InService() const {
    return state == v1::MODEL_STATE_READY ||
           (!pinned && state != v1::MODEL_STATE_UNAVAILABLE && !failing);
  }
};

// Admits requests, queues them, gives each to a worker, and moves it when that worker is lost.
// Used on the host's thread only; the owner calls Advance() after every input.
class Pool final : private Supervisor::Listener {
 public:
  // A request's side of its ticket. Any of these may call back into the pool.
  class Caller {
   public:
    virtual ~Caller() = default;

    virtual void OnDescribed(const DescriptionPtr& model) = 0;
    // The call is with a worker. `resumed` if it lost one before.
    virtual void OnPlaced(const std::string& device, bool resumed) = 0;
    // Each token comes exactly once, whichever workers compute them.
    virtual void OnReport(const wire::Report& report) = 0;
    // Ends the wait or the call. The ticket stays open.
    virtual void OnFailed(const absl::Status& status) = 0;
  };

  struct Observers {
    std::function<void(const v1::Event&)> on_event;
    // The states of models may have changed.
    std::function<void()> on_change;
  };

  // `host` must outlive it.
  Pool(const Settings& settings, Host& host, Observers observers);

  // Does what is due, and returns when it next has something to do.
  absl::Time Advance();

  // Where the store put a source, or why it could not.
  void SetModelFile(const std::string& source, const absl::StatusOr<ModelFile>& file);

  // Drops no request. A model that is gone or must be loaded anew first serves those that it has,
  // while later ones wait; and it serves on until the store has its new source.
  void Reconfigure(const Settings& settings);
  // Keeps the model loaded; or unloads it, and from then on loads it on demand.
  absl::Status Pin(const std::string& name, bool pinned);

  // Admits a request, or refuses it at once. `generates` is false for one that needs no slot.
  absl::StatusOr<Ticket> Open(const std::string& model, bool generates, std::string request_id,
                              std::shared_ptr<Caller> caller);
  // A ticket does one of these two at a time. Describe() waits for OnDescribed().
  void Describe(Ticket ticket);
  // Runs the command on a worker whose model has this fingerprint, until its last report.
  void Run(Ticket ticket, wire::Command command, std::string fingerprint);
  // Cancels what the ticket is doing. The caller hears nothing more.
  void Close(Ticket ticket);

  // Shows as unhealthy from now on, and serves as before.
  void AnnounceShutdown() { changed_ = announced_ = true; }
  // Refuses new requests, fails those left after `grace`, and then stops the workers.
  void ShutDown(absl::Duration grace);
  // Every worker has stopped, or is stuck.
  bool HasShutDown() const;

  // Null until the model has been loaded once, and while it changes.
  DescriptionPtr DescriptionOf(const std::string& model) const;
  // Those in force. The model has a description, or an open ticket.
  std::shared_ptr<const ModelSettings> SettingsOf(const std::string& model) const {
    return models_.at(model).settings;
  }
  std::vector<ModelStatus> Models() const;
  v1::ListWorkersResponse Workers() const;
  // A failure names the devices.
  absl::StatusOr<Supervisor*> FindDevice(std::string_view name);
  const std::vector<std::unique_ptr<Supervisor>>& devices() const { return devices_; }
  bool shutting_down() const { return shutdown_deadline_.has_value(); }
  bool stopping() const { return announced_ || shutting_down(); }

 private:
  struct Replica {
    Supervisor* device;
    bool fallback = false;
    RecentPrompts recent;
    TimePerToken pace;
  };
  struct Model {
    std::shared_ptr<const ModelSettings> settings;
    std::vector<Replica> replicas;
    DescriptionPtr description;
    absl::Status file_problem;
    int generating = 0;  // Open tickets that need a slot.
    int others = 0;
    bool pinned = true;
    std::optional<ModelFile> file;
    // A change that waits for its file, and then for the tickets that are not held.
    std::shared_ptr<const ModelSettings> next;
    std::optional<ModelFile> next_file;
    int held = 0;
    bool retired = false;  // It goes with its last ticket.
  };
  struct Job {
    Model* model;
    bool generates;
    std::string request_id;
    std::shared_ptr<Caller> caller;
    bool held = false;  // It came during a change of its model, and waits for that.
    // Has no body while the job waits for a description. A Generate holds the reply so far.
    wire::Command command;
    std::string fingerprint;
    Supervisor* device = nullptr;  // Set while it runs.
    bool lost_worker = false;
    std::optional<absl::Time> last_token;  // From this worker.
    Blame blame;
    std::deque<std::pair<Supervisor*, uint64_t>> crashes;  // The latest that it was part of.
  };

  // pool.cc: tickets.
  void Enqueue(Ticket ticket, Job& job);
  void Withdraw(Ticket ticket, Job& job);
  void Fail(Ticket ticket, const absl::Status& status);
  void AdvanceShutdown(Deadlines& deadlines);

  // changes.cc: models and devices that come and go.
  void PlaceModel(Model& model, bool reload);
  void AdvanceChanges();
  void TellDemand();

  // dispatch.cc: from the queue to a worker.
  void Dispatch();
  void Consider(Ticket ticket, Job& job);
  void ExpireWait();
  absl::Status Availability(const Model& model) const;
  static bool FallsBack(const Model& model);
  Replica* ChooseReplica(Job& job);
  void Place(Ticket ticket, Job& job, Replica& replica);

  // recovery.cc: from a worker back.
  void OnCallReport(Ticket ticket, const wire::Report& report) override;
  void OnCallsLost(Supervisor& from, std::span<const Ticket> tickets, v1::Crash* crash,
                   bool only_calls) override;
  void Requeue(Ticket ticket);
  static void AttributeCrashesTo(const Job& job);
  void FailAsPoison(Ticket ticket, Supervisor& last);

  // oversight.cc: what operators see.
  void OnEvent(Supervisor& from, v1::Event event) override;
  void EmitFor(const Job& job, Supervisor& device, v1::EventKind kind, const std::string& message);
  void ReplaceOutdated();

  Settings settings_;
  Host& host_;
  Observers observers_;
  std::vector<std::unique_ptr<Supervisor>> devices_;
  std::map<std::string, Model> models_;

  std::map<Ticket, Job> jobs_;
  Ticket last_ticket_ = 0;
  Queue waiting_;
  std::map<const Supervisor*, Ticket> isolated_;  // Workers that run one suspect, and nothing else.
  bool needs_dispatch_ = false;
  bool changed_ = true;
  bool announced_ = false;
  absl::Time next_timeout_ = absl::InfiniteFuture();
  std::optional<absl::Time> shutdown_deadline_;
};

}  // namespace drover
