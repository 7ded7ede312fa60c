#include "daemon/service/store_catalog.h"

#include <spdlog/spdlog.h>

#include <future>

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

void StoreCatalog::OnLoop(const std::function<void()>& task) const {
  const auto done = std::make_shared<std::promise<void>>();
  const std::future<void> finished = done->get_future();
  service_.loop.Post([&task, done] {
    task();
    done->set_value();
  });
  finished.wait();
}

std::vector<ModelStatus> StoreCatalog::Models() const {
  std::vector<ModelStatus> models;
  OnLoop([&] { models = service_.pool.Models(); });
  return models;
}

std::vector<StoreEntry> StoreCatalog::ListEntries() {
  const absl::Status format = CheckFormat(store_.root(), /*mark=*/false);
  std::vector<StoreEntry> entries =
      format.ok() ? ListStore(store_.root()) : std::vector<StoreEntry>();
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
  for (const StoreEntry& entry : entries) {
    StoredFile& file = files_.emplace_back(
        RealFolderOf(entry.file), entry.stamp,
        entry.reference.empty() ? entry.file.string() : entry.reference, entry.names);
    const auto known = std::ranges::find(before, file.source, &StoredFile::source);
    const bool same_file = known != before.end() && known->stamp == file.stamp;
    if (same_file) file.file = known->file;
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
    OnLoop([this, &files = files_] { service_.pool.SetStored(files); });
  FollowUse(entries);
  return entries;
}

void StoreCatalog::FollowUse(std::vector<StoreEntry>& entries) {
  if (entries.empty() && leases_.empty()) return;
  auto held = std::exchange(leases_, {});
  for (const ModelStatus& model : Models()) {
    const auto file = std::ranges::find(files_, model.folder, &StoredFile::folder);
    if (file == files_.end()) continue;
    StoreEntry& entry = entries[file - files_.begin()];
    if (model.last_used > entry.last_used) {
      if (!entry.last_used || *model.last_used > *entry.last_used + kLastUsePrecision || stopping_)
        MarkUsed(entry.folder(), *model.last_used);
      entry.last_used = model.last_used;
    }
    if (model.configured ||
        (model.state != v1::MODEL_STATE_READY && model.state != v1::MODEL_STATE_LOADING))
      continue;
    const std::string key = file->folder + file->stamp;
    leases_[key] = held.contains(key) ? held[key] : TakeLease(entry.file, store_.root());
  }
}

absl::Status StoreCatalog::Withdraw(const std::set<std::string>& folders,
                                    const std::function<absl::Status()>& remove) {
  const MutexLock lock(mutex_);
  std::vector<StoredFile> kept = files_;
  std::erase_if(kept, [&](const StoredFile& file) { return folders.contains(file.folder); });
  absl::Status status;
  OnLoop([&] {
    for (const ModelStatus& model : service_.pool.Models()) {
      if (!folders.contains(model.folder) || model.running + model.waiting == 0) continue;
      status = Failure(Reason::kModelInUse, "model ", Quoted(model.settings->name),
                       " is answering requests; try again when they have ended");
    }
    if (status.ok()) service_.pool.SetStored(kept);
  });
  if (!status.ok()) return status;
  for (const StoredFile& file : std::exchange(files_, std::move(kept))) {
    if (folders.contains(file.folder)) leases_.erase(file.folder + file.stamp);
  }
  status = remove();
  RefreshLocked();
  return status;
}

}  // namespace drover
