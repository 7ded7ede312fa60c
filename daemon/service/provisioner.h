#pragma once

#include <atomic>
#include <thread>

#include "daemon/service/context.h"
#include "daemon/store/store.h"
#include "lib/process/mutex.h"

namespace drover {

ModelFile FileOf(const StoredModel& model);

// Gets the file of each configured model from the store, on a thread of its own, and gives it to
// the pool. It reports failures to the pool too, and retries them with backoff.
class Provisioner {
 public:
  using Progress = decltype(FetchControl::progress);

  // `store` must outlive this object.
  Provisioner(const ServiceContext& service, const Store& store)
      : service_(service), store_(store) {}
  ~Provisioner() { Stop(); }

  // Starts the thread. If the first attempt fails for every model, `on_all_failed` is called on
  // that thread with the first error.
  void Start(Progress progress, std::function<void(const absl::Status&)> on_all_failed);
  // Call when the configured models have changed. Safe on any thread.
  void Refresh();
  // Cancels the current fetch, and waits for the thread to end.
  void Stop();

 private:
  void Provide(const Progress& progress,
               const std::function<void(const absl::Status&)>& on_all_failed);
  // Returns the sources that come from the store, with those already stored first. Sources that a
  // vendor's program loads itself are passed straight to the pool.
  std::vector<std::string> WantedSources() const;
  // Fetches each source in `missing`, and removes those that succeed. Returns the first error.
  absl::Status TryAll(std::vector<std::string>& missing, const Progress& progress);
  bool Interrupted() const { return refresh_ || stopping_; }

  ServiceContext service_;
  const Store& store_;
  std::thread thread_;
  // A running fetch polls these two flags. They are set under the mutex, so no wake-up is lost.
  std::atomic<bool> refresh_ = true;
  std::atomic<bool> stopping_ = false;
  Mutex mutex_;
  CondVar woken_;
};

}  // namespace drover
