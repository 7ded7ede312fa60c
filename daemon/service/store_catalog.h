#pragma once

#include <atomic>
#include <map>
#include <set>
#include <thread>
#include <vector>

#include "daemon/service/context.h"
#include "daemon/store/inventory.h"
#include "daemon/store/store.h"
#include "lib/process/mutex.h"

namespace drover {

// Keeps the pool's list of stored models up to date, also with what other daemons pull and delete.
// In return it records in the store when each model was last used, and holds a lease on the stored
// models that are in use. Safe on any thread but the event loop's, except for Wake().
class StoreCatalog {
 public:
  // `store` must outlive this object.
  StoreCatalog(const ServiceContext& service, const Store& store)
      : service_(service), store_(store) {}
  ~StoreCatalog() { Stop(); }

  // Returns the first list, for a pool whose event loop has not started. It reads headers for only
  // a few seconds, and leaves the rest to the thread.
  std::vector<StoredFile> FirstList();
  // Starts a thread that calls Refresh() every two seconds. The event loop must run until Stop().
  void Start();
  void Stop();
  // Has the thread refresh now. It does not block.
  void Wake();

  // Blocks until the pool has the store's present contents, and returns them.
  std::vector<StoreEntry> Refresh();
  // The pool's view of its models. Blocks.
  std::vector<ModelStatus> Models() const;
  // Stops serving the models in `folders` while `remove` runs. Fails with MODEL_IN_USE if one has
  // requests.
  absl::Status Withdraw(const std::set<std::string>& folders,
                        const std::function<absl::Status()>& remove);

 private:
  // Updates `files_` from the store's folders. Returns whether that changed anything.
  bool Scan(const std::vector<StoreEntry>& entries) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Reads the next header that is not known. Returns false if there is none.
  bool ReadNextHeader(const std::vector<StoreEntry>& entries, const FetchControl& control)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::vector<StoreEntry> RefreshLocked() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FollowUse(std::vector<StoreEntry>& entries) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::vector<StoreEntry> ListEntries() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnLoop(const std::function<void()>& task) const;

  ServiceContext service_;
  const Store& store_;
  Mutex mutex_;                                            // Held throughout a refresh.
  std::vector<StoredFile> files_ ABSL_GUARDED_BY(mutex_);  // One for each entry of the last scan.
  // By folder and stamp.
  std::map<std::string, std::shared_ptr<const void>> leases_ ABSL_GUARDED_BY(mutex_);
  std::string warning_ ABSL_GUARDED_BY(mutex_);  // The last one that was logged.
  std::thread thread_;
  Mutex wake_mutex_;
  CondVar woken_;
  bool wake_ ABSL_GUARDED_BY(wake_mutex_) = true;
  std::atomic<bool> stopping_ = false;
};

}  // namespace drover
