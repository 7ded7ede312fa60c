#include "daemon/service/disk_cache.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <algorithm>

#include "daemon/service/disk_checkpoint.h"
#include "lib/download/digest.h"
#include "proto/checkpoints.h"

namespace drover {
namespace {

constexpr std::string_view kCacheFolder = "prefixes";
constexpr size_t kMaxCacheFiles = 64;  // Each stays open.
// A prompt is written only if it has this many tokens that no file has.
constexpr size_t kLeastNewTokens = 256;
// Each holds its memory, even after the pool has dropped it.
constexpr int kMaxWaitingWrites = 2;
// The cache leaves this much of the disk to models and to the journal.
constexpr uint64_t kLeftFreeBytes = 256 << 20;

}  // namespace

DiskCache::DiskCache(const ServiceContext& service)
    : service_(service),
      store_(service.settings.Get()->store),
      quota_(service.settings.Get()->disk_cache),
      allowance_(static_cast<double>(quota_)) {}

void DiskCache::Start() {
  thread_.Post([this] {
    std::error_code error;
    if (quota_ == 0 && !std::filesystem::exists(PrivateFolder::PathOf(store_, kCacheFolder), error))
      return;
    const PrivateFolder* folder = Folder();
    if (folder == nullptr || quota_ > 0) return;
    Discard(folder->path);
    folder_.reset();
  });
}

void DiskCache::Stop() {
  stop_ = true;
  thread_.Join();
}

const PrivateFolder* DiskCache::Folder() {
  if (folder_) return &*folder_;
  absl::StatusOr<PrivateFolder> locked = PrivateFolder::Lock(store_, kCacheFolder);
  if (!locked.ok()) {
    if (quota_ > 0) spdlog::warn("the disk cache is not in use: {}", locked.status().message());
    return nullptr;
  }
  const PrivateFolder& folder = folder_.emplace(*std::move(locked));
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder.path, error);
       entry != std::filesystem::directory_iterator(); entry.increment(error)) {
    const bool finished = entry->path().extension() == ".kv";
    files_.push_back({entry->path(), finished ? OpenDiskCheckpoint(entry->path()) : nullptr});
  }
  DeleteIf([](const File& file) { return file.checkpoint == nullptr; });
  files_.sort([](const File& a, const File& b) {
    return FileStamp::Of(a.path).modified > FileStamp::Of(b.path).modified;
  });
  MakeRoom(0, 0);
  PublishList();
  return &folder;
}

void DiskCache::OnWanted(const CheckpointPtr& checkpoint, size_t tokens) {
  const wire::Checkpoint& info = checkpoint->info;
  if (info.bytes() > quota_ || tokens < kLeastNewTokens ||
      info.scope().starts_with(kSingleUseScope) || waiting_ >= kMaxWaitingWrites)
    return;
  ++waiting_;
  thread_.Post([this, checkpoint, tokens] {
    Keep(*checkpoint, tokens);
    --waiting_;
  });
}

void DiskCache::OnDamaged(const CheckpointPtr& checkpoint) {
  thread_.Post([this, checkpoint] {
    DeleteIf([&](const File& file) {
      // A file may also be a copy of it.
      const bool bad = Supersedes(checkpoint->info, file.checkpoint->info) &&
                       checkpoint->info.bytes() == file.checkpoint->info.bytes();
      if (bad) spdlog::warn("{} could not be restored, and is deleted", file.path.string());
      return bad;
    });
    PublishList();
  });
}

void DiskCache::Keep(const Checkpoint& checkpoint, size_t tokens) {
  const PrivateFolder* folder = Folder();
  if (folder == nullptr) return;
  const wire::Checkpoint& info = checkpoint.info;
  const auto covered = [&](const File& file) {
    const size_t shared = std::min(tokens, TokensCovered(file.checkpoint->info, info));
    return IsWorthRestoring(file.checkpoint->info, shared) ? shared : 0;
  };
  const auto superseded = [&](const File& file) { return Supersedes(info, file.checkpoint->info); };
  const auto mark_used = [&](std::list<File>::iterator file) {
    futimens(file->checkpoint->file->get(), nullptr);
    files_.splice(files_.begin(), files_, file);
  };
  // Marks the files that this request extends, so that a conversation's first file is not evicted
  // while it goes on. The + 1 is for the prompt's last token, which is always recomputed.
  for (auto next = files_.begin(); next != files_.end();) {
    const auto file = next++;
    if (superseded(*file) && std::cmp_greater_equal(tokens + 1, file->checkpoint->info.ids_size()))
      mark_used(file);
  }
  size_t on_disk = 0;
  if (const auto best = std::ranges::max_element(files_, {}, covered);
      best != files_.end() && covered(*best) >= kLeastNewTokens / 2) {
    on_disk = covered(*best);
    mark_used(best);
  }
  // A checkpoint with a checksum came from disk, and is not written again even if its file has been
  // deleted. Nor is one written that would be too long to restore for this request.
  if (info.has_checksum() || tokens - on_disk < kLeastNewTokens ||
      tokens < info.ids_size() / kDiskTokensPerPrefillToken || !MayWrite(info.bytes()))
    return;

  int fewest = info.ids_size();
  for (const File& file : files_) {
    if (superseded(file)) fewest = std::min(fewest, file.checkpoint->info.ids_size());
  }
  // A conversation's first file stays. A later one may be too long to restore for a request that
  // shares only the system prompt.
  const auto replaced = [&](const File& file) {
    return superseded(file) && file.checkpoint->info.ids_size() > fewest;
  };
  // The files that it replaces are the first to make room for it.
  std::ranges::stable_partition(files_, std::not_fn(replaced));
  MakeRoom(1, info.bytes());
  PublishList();
  const std::filesystem::path path = folder->path / (Sha256(info.SerializeAsString()) + ".kv");
  const absl::StatusOr<CheckpointPtr> written = WriteDiskCheckpoint(checkpoint, path, stop_);
  if (!written.ok()) return spdlog::warn("the disk cache: {}", written.status().message());
  files_.remove_if([&](const File& file) { return file.path == path; });
  DeleteIf(replaced);
  files_.push_front({path, *written});
  PublishList();
}

// At most the quota is written each hour, so that ever new prompts cannot wear out a flash card.
bool DiskCache::MayWrite(uint64_t bytes) {
  const auto now = std::chrono::steady_clock::now();
  const auto quota = static_cast<double>(quota_);
  const std::chrono::duration<double, std::ratio<3600>> hours = now - allowed_at_;
  allowance_ = std::min(quota, allowance_ + quota * hours.count());
  allowed_at_ = now;
  std::error_code error;
  if (allowance_ < static_cast<double>(bytes) ||
      std::filesystem::space(store_, error).available < bytes + kLeftFreeBytes)
    return false;
  allowance_ -= static_cast<double>(bytes);
  return true;
}

void DiskCache::MakeRoom(size_t added, uint64_t added_bytes) {
  DeleteIf([&](const File& file) {
    added_bytes += file.checkpoint->info.bytes();
    return ++added > kMaxCacheFiles || added_bytes > quota_;
  });
}

void DiskCache::DeleteIf(const std::function<bool(const File&)>& unwanted) {
  files_.remove_if([&](const File& file) {
    if (!unwanted(file)) return false;
    Discard(file.path);
    return true;
  });
}

void DiskCache::PublishList() {
  std::vector<CheckpointPtr> list;
  list.reserve(files_.size());
  for (const File& file : files_) list.push_back(file.checkpoint);
  service_.loop.Post([this, list]() mutable {
    service_.pool.SwapDiskCheckpoints(list);
    // Closing a deleted file frees its blocks, which must not stall the event loop.
    thread_.Post([old = std::move(list)] {});
  });
}

}  // namespace drover
