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

// Owns the settings as they were last read, and a thread for the slow work of changing them:
// reading the files again, and probing devices. It also repeats a probe when DeviceChooser asks for
// that, and moves the models if a GPU has appeared.
class Reloader {
 public:
  using Callback = std::function<void(absl::StatusOr<v1::ReloadResponse>)>;

  // Called on the reloader's thread. They may block.
  struct Hooks {
    std::function<absl::StatusOr<Setup>()> read;
    std::function<absl::Status(const Setup&)> apply;
    // With true before a reload, and false after it.
    std::function<void(bool)> on_reloading;
  };

  Reloader(Setup setup, std::filesystem::path worker_program)
      : latest_(std::move(setup)), chooser_(std::move(worker_program)) {}
  ~Reloader() { Stop(); }

  // Before Start(): probes the devices, and returns what the daemon starts with.
  Setup Initial();
  void Start(Hooks hooks);
  // From any thread. `done` is called exactly once. Requests that arrive during a reload share the
  // next one.
  void Reload(Callback done);
  // Cancels a probe, and waits for the thread. Later reloads are refused.
  void Stop();

 private:
  void Run();
  // Those that wait, or nothing if the time for another probe has come first.
  std::vector<Callback> AwaitRequests();
  absl::StatusOr<v1::ReloadResponse> ReadAndApply();
  void ProbeAgain();

  Setup latest_;  // Before a device was chosen.
  DeviceChooser chooser_;
  Hooks hooks_;
  std::thread thread_;
  Mutex mutex_;
  CondVar woken_;
  std::vector<Callback> waiting_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> stopping_ = false;  // Set under the mutex, and polled by a probe.
};

}  // namespace drover
