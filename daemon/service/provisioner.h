#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "absl/synchronization/notification.h"
#include "daemon/service/flow.h"
#include "daemon/store/store.h"

namespace drover {

// Gets models into the store, off the event loop: those in the settings, and those that are pulled.
class Provisioner {
 public:
  using Progress = decltype(FetchControl::progress);

  Provisioner(const ServiceContext& service, Store store)
      : service_(service), store_(std::move(store)) {}
  ~Provisioner() { Stop(); }

  // Gives the pool the file of each model in the settings, or the reason that there is none, and
  // keeps trying those that failed. `on_all_failed` gets the first failure if no model survives the
  // first round.
  void Start(Progress progress, std::function<void(const absl::Status&)> on_all_failed);
  // The settings have changed.
  void Refresh();

  // From any thread. `done` gets the bytes that were freed.
  void Remove(const std::string& source, Done<uint64_t> done);
  // From any thread. `done` gets the model's file.
  CancelHandle Pull(const std::string& source, Progress progress, Done<std::string> done);

  // Cancels all fetches, and waits for them.
  void Stop();

 private:
  void Provide(const Progress& progress,
               const std::function<void(const absl::Status&)>& on_all_failed);
  // Those that need the store, with the ones at hand first. The pool is told of the others.
  std::vector<std::string> WantedSources() const;
  // Removes the sources that it got, and returns the first failure.
  absl::Status TryAll(std::vector<std::string>& missing, const Progress& progress);

  ServiceContext service_;
  Store store_;
  absl::Notification stopping_;
  std::thread thread_;
  std::mutex mutex_;
  std::condition_variable woken_;
  std::atomic<bool> refresh_ = true;
  int pulls_ = 0;
  TaskPool pull_threads_{2};
};

}  // namespace drover
