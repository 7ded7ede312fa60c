#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <thread>
#include <vector>

#include "daemon/app/devices.h"
#include "daemon/app/setup.h"
#include "drover/v1/admin.pb.h"
#include "lib/process/mutex.h"

namespace drover {

// Owns the most recently read settings, and a thread for the slow parts of a reload: rereading the
// files and probing devices. It also repeats a probe when DeviceChooser::RetryAfter() says to, and
// moves the models if a GPU has appeared.
class Reloader {
 public:
  using Callback = std::function<void(absl::StatusOr<v1::ReloadResponse>)>;

  using Settled = std::function<void(const absl::Status&)>;

  // Called on the reloader's thread. They may block.
  struct Hooks {
    std::function<absl::StatusOr<Setup>()> read;
    // Checks and applies a reload. If that succeeds, `settled` later gets its outcome on any
    // thread, unless another reload is applied first.
    std::function<absl::Status(const Setup&, const std::function<bool()>& cancelled,
                               Settled settled)>
        apply;
    // Applies settings that differ only in the device that was chosen.
    std::function<void(const Settings&)> move_models;
    // Called with true before a reload, and with false after it.
    std::function<void(bool)> on_reloading;
  };

  Reloader(Setup setup, std::filesystem::path worker_program)
      : latest_(std::move(setup)), chooser_(std::move(worker_program)) {}
  ~Reloader() { Stop(); }

  // Probes the devices, and returns the setup that the daemon starts with. Call before Start().
  Setup Initial();
  void Start(Hooks hooks);
  // Safe on any thread. `done` is called exactly once. Requests that arrive during a reload are all
  // served by the next reload. If the models are still switching when `patience` is nearly used up,
  // or after a minute, the answer says so.
  void Reload(absl::Duration patience, Callback done);
  // Cancels a probe, and waits for the thread. Later reloads are refused.
  void Stop();

 private:
  using Clock = std::chrono::steady_clock;
  struct Request {
    Callback done;
    Clock::time_point answer_by;
  };
  // A reload that was applied, and whose models have yet to switch.
  struct Unsettled {
    uint64_t id;
    Setup setup;  // As read.
    v1::ReloadResponse response;
    std::vector<Request> requests;
  };

  void Run();
  // Blocks, and returns the new reload requests. Returns none if something else is due first, or
  // after Stop().
  std::vector<Request> AwaitRequests();
  absl::StatusOr<Unsettled> ReadAndApply();
  // Answers the requests of the unsettled reload: all of them if it has its outcome or with
  // `hurry`, and otherwise those that cannot wait any longer.
  void Answer(bool hurry);
  void ProbeAgain();

  Setup latest_;  // The last that worked, as read, before DeviceChooser fills in a device.
  std::optional<Unsettled> unsettled_;
  uint64_t reloads_ = 0;
  DeviceChooser chooser_;
  Hooks hooks_;
  std::thread thread_;
  Mutex mutex_;
  CondVar woken_;
  std::vector<Request> waiting_ ABSL_GUARDED_BY(mutex_);
  std::map<uint64_t, absl::Status> outcomes_ ABSL_GUARDED_BY(mutex_);  // By Unsettled::id.
  std::atomic<bool> stopping_ = false;  // Set under the mutex, and polled by a probe.
};

}  // namespace drover
