#pragma once

#include <atomic>

#include "daemon/pool/model_registry.h"
#include "daemon/service/request.h"
#include "daemon/store/store.h"
#include "daemon/supervisor/asio/task_pool.h"

namespace drover {

// Parses a model source as the user wrote it, and calls Store::Resolve(). Blocks. Returns
// filesystem exceptions as errors.
absl::StatusOr<StoredModel> FetchSource(const Store& store, const std::string& source,
                                        const FetchControl& control);

// Runs operators' pulls and deletions on threads of their own, so that they delay neither requests
// nor each other. Safe on any thread. `done` is called exactly once.
class StoreAdmin {
 public:
  // `store` and `models` must outlive this object.
  StoreAdmin(const Store& store, const ModelRegistry& models) : store_(store), models_(models) {}
  ~StoreAdmin() { Stop(); }

  // `done` gets the model's file.
  CancelHandle Pull(const std::string& source, decltype(FetchControl::progress) progress,
                    const Done<std::string>& done);
  // `done` gets the bytes that were freed.
  void Remove(const std::string& source, const Done<uint64_t>& done);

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
  absl::StatusOr<uint64_t> RemoveNow(const std::string& source) const;

  const Store& store_;
  const ModelRegistry& models_;
  // Held while setting stopping_ and while posting, so that no task is posted after the join.
  Mutex mutex_;
  std::atomic<bool> stopping_ = false;
  Lane pulls_{"pulls", TaskPool(2)};
  Lane deletions_{"deletions", TaskPool(1)};
};

}  // namespace drover
