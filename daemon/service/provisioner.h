#pragma once

#include <atomic>
#include <thread>

#include "daemon/service/context.h"
#include "daemon/store/store.h"
#include "lib/process/mutex.h"

namespace drover {

// Gets the file of each configured model from the store, on a thread of its own, and gives it to
// the pool. It reports failures to the pool too, and retries them with backoff.
class Provisioner {
 public:
  using Progress = decltype(FetchControl::progress);

  // `store` must outlive it.
  Provisioner(const ServiceContext& service, const Store& store)
      : service_(service), store_(store) {}
  ~Provisioner() { Stop(); }

  // `on_all_failed` gets the first failure if the first round gets no model at all.
  void Start(Progress progress, std::function<void(const absl::Status&)> on_all_failed);
  // The configured models have changed.
  void Refresh();
  // Cancels the fetch under way, and waits for it.
  void Stop();

 private:
  void Provide(const Progress& progress,
               const std::function<void(const absl::Status&)>& on_all_failed);
  // The sources that need the store, with those that it already has first. The pool is given the
  // others at once.
  std::vector<std::string> WantedSources() const;
  // Removes the sources that it got from `missing`, and returns the first failure.
  absl::Status TryAll(std::vector<std::string>& missing, const Progress& progress);
  bool Interrupted() const { return refresh_ || stopping_; }

  ServiceContext service_;
  const Store& store_;
  std::thread thread_;
  // The fetch polls these two. They are set under the mutex, so that no wake-up is lost.
  std::atomic<bool> refresh_ = true;
  std::atomic<bool> stopping_ = false;
  Mutex mutex_;
  CondVar woken_;
};

}  // namespace drover
