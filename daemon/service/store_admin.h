#pragma once

#include <atomic>

#include "daemon/service/request.h"
#include "daemon/service/store_catalog.h"
#include "daemon/supervisor/asio/task_pool.h"

namespace drover {

// Parses a model source as the user wrote it, and calls Store::Resolve(). Blocks. Returns
// filesystem exceptions as errors.
absl::StatusOr<StoredModel> FetchSource(const Store& store, const std::string& source,
                                        const FetchControl& control);

struct Pulled {
  std::string path;   // The model's file, or for a local model its source.
  std::string model;  // Its name in requests, if it is served.
};

// Runs operators' pulls and deletions on threads of their own, so that they delay neither requests
// nor each other. Safe on any thread. `done` is called exactly once.
class StoreAdmin {
 public:
  // The references must outlive this object.
  StoreAdmin(const ServiceContext& service, const Store& store, StoreCatalog& catalog)
      : service_(service), store_(store), catalog_(catalog) {}
  ~StoreAdmin() { Stop(); }

  // Downloads or updates a model. `wanted` is a reference to the hub, or a model's name. `progress`
  // is called at most 200 times for each step.
  CancelHandle Pull(const std::string& wanted, decltype(FetchControl::progress) progress,
                    const Done<Pulled>& done);
  // `done` gets the bytes that were freed.
  void Remove(const std::string& wanted, const Done<uint64_t>& done);
  void List(const Done<v1::ListStoredModelsResponse>& done);

  // Cancels the pulls, and waits for all running work to end.
  void Stop();

 private:
  // Threads for one kind of work.
  struct Lane {
    std::string_view work;
    TaskPool threads;
    std::atomic<int> open = 0;
  };

  absl::Status Post(Lane& lane, std::function<void()> task);
  absl::StatusOr<Pulled> PullNow(const std::string& wanted, const FetchControl& control) const;
  // The name of the served model that `wanted` stands for, or "".
  std::string ServedAs(const std::string& wanted) const;
  // Checks that the configured models with `old_file` can use `next`, and lists their `sources`.
  // Waits up to `drain_timeout` until no request uses that file, since a reply that has begun could
  // not resume on another.
  absl::Status ApproveUpdate(const std::filesystem::path& old_file, const StoredModel& next,
                             const FetchControl& control, std::vector<std::string>& sources) const;
  absl::StatusOr<uint64_t> RemoveNow(const std::string& wanted) const;
  v1::ListStoredModelsResponse ListNow() const;
  std::shared_ptr<const ModelDirectory> Directory() const {
    return service_.pool.models().Directory();
  }

  ServiceContext service_;
  const Store& store_;
  StoreCatalog& catalog_;
  // Held while setting stopping_ and while posting, so that no task is posted after the join.
  Mutex mutex_;
  std::atomic<bool> stopping_ = false;
  Lane pulls_{"pulls", TaskPool(2)};
  Lane others_{"listings and deletions", TaskPool(1)};
};

}  // namespace drover
