#pragma once

#include <atomic>
#include <chrono>
#include <filesystem>
#include <list>
#include <optional>

#include "daemon/pool/checkpoint_cache.h"
#include "daemon/service/context.h"
#include "daemon/supervisor/asio/task_pool.h"
#include "lib/download/files.h"

namespace drover {

// Keeps the checkpoints of long prompts in the store, within `disk_cache`, and tells the pool about
// them. It works on a thread of its own. The public methods are safe on any thread.
class DiskCache {
 public:
  explicit DiskCache(const ServiceContext& service);
  ~DiskCache() { Stop(); }

  // Finds the files of earlier runs. If the cache is off, deletes them.
  void Start();
  void Stop();

  // As in CheckpointKeeper::Observers.
  void OnWanted(const CheckpointPtr& checkpoint, size_t tokens);
  void OnDamaged(const CheckpointPtr& checkpoint);

 private:
  struct File {
    std::filesystem::path path;
    CheckpointPtr checkpoint;
  };

  // Null while another daemon with the same store has the folder.
  const PrivateFolder* Folder();
  // Marks the file with those tokens as used, or writes one.
  void Keep(const Checkpoint& checkpoint, size_t tokens);
  bool MayWrite(uint64_t bytes);
  // Deletes the least recently used files, until `added` more of `added_bytes` would fit.
  void MakeRoom(size_t added, uint64_t added_bytes);
  void DeleteIf(const std::function<bool(const File&)>& unwanted);
  void PublishList();

  ServiceContext service_;
  const std::filesystem::path store_;
  const uint64_t quota_;
  std::optional<PrivateFolder> folder_;
  std::list<File> files_;  // Most recently used first.
  double allowance_;       // The bytes that may be written now.
  std::chrono::steady_clock::time_point allowed_at_ = std::chrono::steady_clock::now();
  std::atomic<int> waiting_ = 0;
  std::atomic<bool> stop_ = false;
  TaskPool thread_{1};
};

}  // namespace drover
