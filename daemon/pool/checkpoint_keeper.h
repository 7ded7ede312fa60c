#pragma once

#include <functional>
#include <string>

#include "daemon/pool/checkpoint_cache.h"
#include "daemon/pool/device_set.h"
#include "daemon/pool/request_registry.h"

namespace drover {

// Keeps the checkpoints that workers make within their models' budgets, offers them to jobs, and
// drops those that a worker could not use. Used on the host's thread only.
class CheckpointKeeper {
 public:
  // Both may be empty.
  struct Observers {
    // A prompt's first `tokens` were saved in the checkpoint, or were found in it.
    std::function<void(const CheckpointPtr&, size_t tokens)> on_wanted;
    std::function<void(const CheckpointPtr&)> on_damaged;
  };

  // Both references must outlive this object.
  CheckpointKeeper(const DeviceSet& devices, const RequestRegistry& requests, Observers observers);

  CheckpointCache& cache() { return cache_; }
  const CheckpointCache& cache() const { return cache_; }

  void OnMade(const Supervisor& from, const std::string& model, CheckpointPtr checkpoint);

  // The best checkpoint for the job on a device that serves its model.
  CheckpointCache::Match Find(const Job& job, const Supervisor& device) const;
  // Puts that into the job's command, and returns its file or null.
  SharedFd Offer(Job& job, const Supervisor& device);

  // The worker has found the job's checkpoint damaged.
  void OnDamaged(Job& job);
  // A job whose worker dies again after a restore, and before it gets further, recomputes. `alone`
  // means that the worker had no other job.
  void OnCrash(Job& job, bool alone);
  void OnClosed(const Job& job);

 private:
  CheckpointCache::Budget BudgetOf(const CheckpointCache::Origin& origin) const;

  const DeviceSet& devices_;
  const RequestRegistry& requests_;
  Observers observers_;
  CheckpointCache cache_;
};

}  // namespace drover
