#pragma once

#include <atomic>
#include <map>
#include <set>
#include <thread>
#include <vector>

#include "daemon/service/context.h"
#include "daemon/store/inventory.h"
#include "daemon/store/removal.h"
#include "daemon/store/store.h"
#include "lib/process/mutex.h"

namespace drover {

// Keeps the pool's list of stored models up to date, also with what other daemons pull and delete.
// It also records in the store when each model was last used, and holds a lease on those that
// are configured or in use, which it renews when an update has replaced them. Safe on any thread
// but the event loop's, except for Wake().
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
  // Deletes models, whose files have these real paths, and stops serving them. Fails with
  // MODEL_IN_USE if one has requests. After a failure they are served as before.
  absl::StatusOr<uint64_t> Remove(const Removal& removal, const std::set<std::string>& real_paths);

 private:
  // Updates `files_` from the store's folders. Returns whether that changed anything.
  bool Scan(const std::vector<StoreEntry>& entries) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Reads the next header that is not known. Returns false if there is none.
  bool ReadNextHeader(const std::vector<StoreEntry>& entries, const FetchControl& control)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::vector<StoreEntry> RefreshLocked() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void UpdateLeasesAndLastUse(std::vector<StoreEntry>& entries)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::vector<StoreEntry> ListEntries() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SendToPool(const std::vector<StoredFile>& files) const;

  ServiceContext service_;
  const Store& store_;
  Mutex mutex_;                                            // Held throughout a refresh.
  std::vector<StoredFile> files_ ABSL_GUARDED_BY(mutex_);  // One for each entry of the last scan.
  // By real path and stamp.
  std::map<std::pair<std::string, std::string>, std::shared_ptr<const void>> leases_
      ABSL_GUARDED_BY(mutex_);
  // When to read the headers again that failed for a reason other than the file itself.
  absl::Time retry_at_ ABSL_GUARDED_BY(mutex_);
  std::string warning_ ABSL_GUARDED_BY(mutex_);  // The last one that was logged.
  std::thread thread_;
  Mutex wake_mutex_;
  CondVar woken_;
  bool wake_ ABSL_GUARDED_BY(wake_mutex_) = true;
  std::atomic<bool> stopping_ = false;
};

}  // namespace drover
