#pragma once

#include <atomic>
#include <functional>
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

  // Called on the reloader's thread. They may block.
  struct Hooks {
    std::function<absl::StatusOr<Setup>()> read;
    std::function<absl::Status(const Setup&)> apply;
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
  // served by the next reload.
  void Reload(Callback done);
  // Cancels a probe, and waits for the thread. Later reloads are refused.
  void Stop();

 private:
  void Run();
  // Blocks, and returns the pending reload requests. Returns none if a probe is due first, or after
  // Stop().
  std::vector<Callback> AwaitRequests();
  absl::StatusOr<v1::ReloadResponse> ReadAndApply();
  void ProbeAgain();

  Setup latest_;  // As read, before DeviceChooser fills in a device.
  DeviceChooser chooser_;
  Hooks hooks_;
  std::thread thread_;
  Mutex mutex_;
  CondVar woken_;
  std::vector<Callback> waiting_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> stopping_ = false;  // Set under the mutex, and polled by a probe.
};

}  // namespace drover
