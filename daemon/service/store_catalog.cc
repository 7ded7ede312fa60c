#include "daemon/service/store_catalog.h"

#include <spdlog/spdlog.h>

#include "absl/time/clock.h"
#include "daemon/service/provisioner.h"
#include "daemon/store/lease.h"
#include "lib/download/files.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover {
namespace {

constexpr size_t kMaxStoredModels = 256;
constexpr std::chrono::seconds kScanInterval{2};
constexpr absl::Duration kLongestFirstList = absl::Seconds(3);
// A busy model must not write to the disk with every request.
constexpr absl::Duration kLastUsePrecision = absl::Minutes(1);

bool FailedTransiently(const StoredFile& stored) {
  return stored.file && !stored.file->ok() && !Is(stored.file->status(), Reason::kModelInvalid);
}

void RecordUse(absl::Time time, bool exactly, StoreEntry& entry) {
  const absl::Time recorded = entry.last_used.value_or(absl::InfinitePast());
  if (time <= recorded) return;
  if (exactly || time > recorded + kLastUsePrecision) MarkUsed(entry.folder(), time);
  entry.last_used = time;
}

}  // namespace

std::vector<StoredFile> StoreCatalog::FirstList() {
  const MutexLock lock(mutex_);
  const std::vector<StoreEntry> entries = ListEntries();
  Scan(entries);
  const absl::Time deadline = absl::Now() + kLongestFirstList;
  while (ReadNextHeader(entries, {.cancelled = [&] { return absl::Now() > deadline; }})) {
  }
  return files_;
}

void StoreCatalog::Start() {
  thread_ = std::thread([this] {
    // The last refresh, after Stop(), records the last uses.
    for (bool last = false; !last; Refresh()) {
      const MutexLock lock(wake_mutex_);
      if (!wake_) woken_.wait_for(wake_mutex_, kScanInterval);
      wake_ = false;
      last = stopping_;
    }
  });
}

void StoreCatalog::Wake() {
  const MutexLock lock(wake_mutex_);
  wake_ = true;
  woken_.notify_one();
}

void StoreCatalog::Stop() {
  stopping_ = true;
  Wake();
  if (thread_.joinable()) thread_.join();
}

void StoreCatalog::SendToPool(const std::vector<StoredFile>& files) const {
  service_.loop.RunAndWait([&] { service_.pool.SetStored(files); });
}

std::vector<ModelStatus> StoreCatalog::Models() const {
  std::vector<ModelStatus> models;
  service_.loop.RunAndWait([&] { models = service_.pool.Models(); });
  return models;
}

std::vector<StoreEntry> StoreCatalog::ListEntries() {
  const absl::Status format = CheckFormat(store_.root(), /*mark=*/false);
  std::vector<StoreEntry> entries =
      format.ok() ? ListStore(store_.root()) : std::vector<StoreEntry>();
  std::set<std::string> seen;  // Symlinks may give one file several entries.
  std::erase_if(entries,
                [&](const StoreEntry& entry) { return !seen.insert(entry.real_path).second; });
  std::string warning(format.message());
  if (entries.size() > kMaxStoredModels) {
    warning = absl::StrCat("the store has ", entries.size(), " models, and only the first ",
                           kMaxStoredModels, " are listed and served");
    entries.resize(kMaxStoredModels);
  }
  if (std::exchange(warning_, warning) != warning && !warning.empty()) spdlog::warn("{}", warning);
  return entries;
}

bool StoreCatalog::Scan(const std::vector<StoreEntry>& entries) {
  const std::vector<StoredFile> before = std::exchange(files_, {});
  bool changed = entries.size() != before.size();
  const bool retry = absl::Now() >= retry_at_;
  for (const StoreEntry& entry : entries) {
    StoredFile& file = files_.emplace_back(
        entry.real_path, entry.stamp,
        entry.reference.empty() ? entry.file.string() : entry.reference, entry.names);
    const auto known = std::ranges::find(before, file.source, &StoredFile::source);
    const bool same_file = known != before.end() && known->stamp == file.stamp;
    if (same_file && !(retry && FailedTransiently(*known))) file.file = known->file;
    changed |= !same_file || known->names != file.names;
  }
  return changed;
}

bool StoreCatalog::ReadNextHeader(const std::vector<StoreEntry>& entries,
                                  const FetchControl& control) {
  if (service_.settings.Get()->stored_models.devices.empty()) return false;
  const auto next = std::ranges::find_if(files_, [](const StoredFile& file) { return !file.file; });
  if (next == files_.end() || control.cancelled()) return false;
  const absl::StatusOr<StoredModel> model =
      store_.ReadHeader(entries[next - files_.begin()].file, control);
  if (Is(model.status(), Reason::kCancelled)) return false;
  if (model.ok()) {
    next->file = FileOf(*model);
  } else {
    spdlog::warn("stored model {}: {}", Printable(next->source),
                 Printable(model.status().message()));
    next->file = model.status();
    retry_at_ = absl::Now() + service_.settings.Get()->supervision.quarantine_retry;
  }
  return true;
}

std::vector<StoreEntry> StoreCatalog::Refresh() {
  const MutexLock lock(mutex_);
  return RefreshLocked();
}

std::vector<StoreEntry> StoreCatalog::RefreshLocked() {
  std::vector<StoreEntry> entries = ListEntries();
  const FetchControl control{.cancelled = [this] { return stopping_.load(); }};
  for (bool changed = Scan(entries); ReadNextHeader(entries, control) || changed; changed = false)
    SendToPool(files_);
  UpdateLeasesAndLastUse(entries);
  return entries;
}

void StoreCatalog::UpdateLeasesAndLastUse(std::vector<StoreEntry>& entries) {
  if (entries.empty() && leases_.empty()) return;
  auto held = std::exchange(leases_, {});
  for (const ModelStatus& model : Models()) {
    const auto file = std::ranges::find(files_, model.real_path, &StoredFile::real_path);
    if (file == files_.end()) continue;
    StoreEntry& entry = entries[file - files_.begin()];
    if (model.last_used) RecordUse(*model.last_used, /*exactly=*/stopping_, entry);
    if (!model.configured && model.state != v1::MODEL_STATE_READY &&
        model.state != v1::MODEL_STATE_LOADING)
      continue;
    const std::pair key(file->real_path, file->stamp);
    leases_[key] = held.contains(key) ? held[key] : TakeLease(entry.file, store_.root());
  }
}

absl::StatusOr<uint64_t> StoreCatalog::Remove(const Removal& removal,
                                              const std::set<std::string>& real_paths) {
  const MutexLock lock(mutex_);
  std::erase_if(leases_, [&](const auto& lease) { return real_paths.contains(lease.first.first); });
  std::vector<StoredFile> kept = files_;
  std::erase_if(kept, [&](const StoredFile& file) { return real_paths.contains(file.real_path); });
  const auto withdraw = [&] {
    absl::Status status;
    service_.loop.RunAndWait([&] {
      for (const ModelStatus& model : service_.pool.Models()) {
        if (!real_paths.contains(model.real_path) || model.running + model.waiting == 0) continue;
        status = Failure(Reason::kModelInUse, "model ", Quoted(model.settings->name),
                         " is answering requests; try again when they have ended");
      }
      if (status.ok()) service_.pool.SetStored(kept);
    });
    return status;
  };
  absl::StatusOr<uint64_t> freed =
      CatchingDiskErrors([&] { return RemoveModels(store_.root(), removal, withdraw); });
  // If the disk has failed the deletion, the pool gets the models back.
  if (!freed.ok()) SendToPool(files_);
  RefreshLocked();
  return freed;
}

}  // namespace drover
