#include "daemon/service/store_admin.h"

#include <spdlog/spdlog.h>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "daemon/service/provisioner.h"
#include "daemon/store/layout.h"
#include "daemon/store/origin.h"
#include "daemon/store/removal.h"
#include "lib/download/files.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"
#include "lib/text/utf8.h"

namespace drover {
namespace {

constexpr int kMaxOpenInLane = 16;

absl::Status ShuttingDown() {
  return Failure(Reason::kShuttingDown, "the daemon is shutting down");
}

template <typename Work>
auto CatchingDiskErrors(const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::filesystem::filesystem_error& error) {
    return Failure(Reason::kStoreFailed, error.what());
  }
}

const StoreEntry* EntryIn(const std::vector<StoreEntry>& entries, const std::string& folder) {
  const auto found = std::ranges::find(
      entries, folder, [](const StoreEntry& entry) { return RealFolderOf(entry.file); });
  return found == entries.end() ? nullptr : &*found;
}

decltype(FetchControl::progress) Thinned(decltype(FetchControl::progress) progress) {
  return [progress = std::move(progress), last_step = std::string(), last_done = uint64_t{0}](
             std::string_view step, uint64_t done, uint64_t total) mutable {
    if (step == last_step && (total == 0 || (done < total && done - last_done < total / 200)))
      return;
    last_step = step;
    last_done = done;
    progress(step, done, total);
  };
}

// The models to delete, which all have one home.
struct Doomed {
  std::filesystem::path home;
  std::vector<std::filesystem::path> folders;
  std::set<std::string> real_folders;

  void Add(const StoreEntry& entry) {
    folders.push_back(entry.folder());
    real_folders.insert(RealFolderOf(entry.file));
  }
};

// A name or a URL stands for one model. "hf:OWNER/REPO" stands for all its quantizations, and for
// unfinished downloads too.
absl::StatusOr<Doomed> ChooseDoomed(const std::filesystem::path& root,
                                    const std::vector<StoreEntry>& entries,
                                    const ModelDirectory& directory, const std::string& wanted) {
  Doomed doomed;
  const absl::StatusOr<ModelReference> reference = ParseHubReference(wanted);
  const bool whole_repository = reference.ok() && reference->quant.empty() &&
                                absl::EqualsIgnoreCase(wanted, reference->ToString());
  const ModelDirectory::Entry* served = directory.Find(wanted);
  std::string folder = directory.FindStored(wanted);
  if (folder.empty() && served != nullptr) folder = served->folder;
  if (const StoreEntry* entry = EntryIn(entries, folder); entry != nullptr && !whole_repository) {
    doomed.home = entry->folder().parent_path();
    doomed.Add(*entry);
    return doomed;
  }
  if (reference.ok()) doomed.home = HomeOf(root, *reference);
  if (!reference.ok() && (wanted.empty() || absl::StrContains(wanted, '/')))
    return reference.status();
  for (const StoreEntry& entry : entries) {
    if (whole_repository && entry.folder().parent_path() == doomed.home &&
        (reference->revision.empty() ||
         FolderName::Parse(entry.folder()).revision == reference->revision))
      doomed.Add(entry);
  }
  if (reference.ok() && !reference->quant.empty()) {
    const std::filesystem::path unfinished =
        doomed.home / FolderName{reference->quant, reference->revision}.ToString();
    if (std::filesystem::exists(StagingOf(unfinished))) doomed.folders.push_back(unfinished);
  }
  if (!doomed.folders.empty() ||
      (whole_repository && reference->revision.empty() && std::filesystem::exists(doomed.home)))
    return doomed;
  return Failure(Reason::kModelNotFound, "the store has no ", Quoted(wanted),
                 "; `drover list` shows what it has");
}

}  // namespace

absl::StatusOr<StoredModel> FetchSource(const Store& store, const std::string& source,
                                        const FetchControl& control) {
  ASSIGN_OR_RETURN(const ModelReference reference, ParseReference(source));
  return CatchingDiskErrors([&] { return store.Resolve(reference, control); });
}

absl::Status StoreAdmin::Post(Lane& lane, std::function<void()> task) {
  const MutexLock lock(mutex_);
  if (stopping_) return ShuttingDown();
  if (lane.open == kMaxOpenInLane)
    return Failure(Reason::kQueueFull, kMaxOpenInLane, " ", lane.work, " are already under way");
  ++lane.open;
  lane.threads.Post([&lane, task = std::move(task)] {
    task();
    --lane.open;
  });
  return absl::OkStatus();
}

CancelHandle StoreAdmin::Pull(const std::string& wanted, decltype(FetchControl::progress) progress,
                              const Done<Pulled>& done) {
  const auto cancelled = std::make_shared<std::atomic<bool>>(false);
  const FetchControl control{Thinned(std::move(progress)),
                             [this, cancelled] { return *cancelled || stopping_; }};
  const absl::Status status = Post(pulls_, [this, wanted, control, done] {
    const absl::StatusOr<Pulled> pulled =
        CatchingDiskErrors([&] { return PullNow(wanted, control); });
    spdlog::info("pull of {}: {}", Printable(wanted),
                 Printable(pulled.ok() ? pulled->path : pulled.status().message()));
    done(!pulled.ok() && stopping_ ? ShuttingDown() : pulled);
  });
  if (!status.ok()) done(status);
  return [cancelled] { *cancelled = true; };
}

absl::StatusOr<Pulled> StoreAdmin::PullNow(const std::string& wanted,
                                           const FetchControl& control) const {
  const std::vector<StoreEntry> entries = catalog_.Refresh();
  std::shared_ptr<const ModelDirectory> directory = Directory();
  const ModelDirectory::Entry* served = directory->Find(wanted);
  const StoreEntry* stored =
      EntryIn(entries, served != nullptr ? served->folder : directory->FindStored(wanted));
  const std::string source = stored != nullptr   ? stored->reference
                             : served != nullptr ? served->settings->source
                                                 : wanted;
  // A local model has nothing to update. No path is ever read from `wanted`, since that would let a
  // client reach files on the daemon's machine.
  if (source != wanted && !IsHubReference(source))
    return Pulled{stored != nullptr ? stored->file.string() : source,
                  served != nullptr ? served->settings->name : ""};
  const absl::StatusOr<ModelReference> reference = ParseHubReference(source);
  if (!reference.ok()) {
    return WithContext(reference.status(),
                       "no model has that name, and Drover downloads only from Hugging Face");
  }
  ASSIGN_OR_RETURN(const bool replaced,
                   store_.Update(*reference, control, [&](const std::filesystem::path& folder) {
                     AwaitIdle(RealFolderOf(FirstGguf(folder).value_or("")), control);
                   }));
  // Before anything slow, since a worker that restarts now would no longer find the old file.
  if (replaced) catalog_.Refresh();
  ASSIGN_OR_RETURN(const StoredModel model, store_.Resolve(*reference, control));
  const ModelFile file = FileOf(model);
  catalog_.Refresh();
  directory = Directory();
  for (const ModelDirectory::Entry& entry : directory->served) {
    if (!replaced || !entry.settings->configured || entry.folder != file.folder) continue;
    service_.loop.Post([&pool = service_.pool, from = entry.settings->source, file] {
      pool.RenewModelFile(from, file);
    });
  }
  served = directory->Find(reference->ToString());
  return Pulled{file.path, served != nullptr ? served->settings->name : ""};
}

void StoreAdmin::AwaitIdle(const std::string& folder, const FetchControl& control) const {
  const auto is_busy = [&](const ModelStatus& model) {
    return model.folder == folder && model.running + model.waiting > 0;
  };
  const absl::Time deadline = absl::Now() + service_.settings.Get()->supervision.drain_timeout;
  while (std::ranges::any_of(catalog_.Models(), is_busy) && absl::Now() < deadline &&
         !control.cancelled()) {
    control.progress("Waiting for the model's requests to end", 0, 0);
    absl::SleepFor(absl::Milliseconds(50));
  }
}

void StoreAdmin::Remove(const std::string& wanted, const Done<uint64_t>& done) {
  const absl::Status status = Post(others_, [this, wanted, done] {
    done(CatchingDiskErrors([&] { return RemoveNow(wanted); }));
  });
  if (!status.ok()) done(status);
}

absl::StatusOr<uint64_t> StoreAdmin::RemoveNow(const std::string& wanted) const {
  if (stopping_) return ShuttingDown();
  RETURN_IF_ERROR(CheckFormat(store_.root(), /*mark=*/false));
  const std::vector<StoreEntry> entries = catalog_.Refresh();
  const std::shared_ptr<const ModelDirectory> directory = Directory();
  ASSIGN_OR_RETURN(const Doomed doomed, ChooseDoomed(store_.root(), entries, *directory, wanted));
  for (const auto& [folder, names] : directory->stored) {
    if (names.configured.empty() || !doomed.real_folders.contains(folder)) continue;
    return Failure(Reason::kModelInUse, "the settings name this model, as ",
                   Quoted(names.configured), "; take it out of them and reload first");
  }
  absl::StatusOr<uint64_t> freed;
  RETURN_IF_ERROR(catalog_.Withdraw(doomed.real_folders, [&] {
    freed = CatchingDiskErrors(
        [&] { return RemoveModels(store_.root(), doomed.home, doomed.folders); });
    return freed.status();
  }));
  return freed;
}

void StoreAdmin::List(const Done<v1::ListStoredModelsResponse>& done) {
  const absl::Status status = Post(others_, [this, done] {
    const absl::Status format = CheckFormat(store_.root(), /*mark=*/false);
    if (!format.ok()) return done(format);
    done(ListNow());
  });
  if (!status.ok()) done(status);
}

v1::ListStoredModelsResponse StoreAdmin::ListNow() const {
  const std::vector<StoreEntry> entries = catalog_.Refresh();
  const std::shared_ptr<const ModelDirectory> directory = Directory();
  v1::ListStoredModelsResponse list;
  for (const StoreEntry& entry : entries) {
    const auto named = directory->stored.find(RealFolderOf(entry.file));
    if (named == directory->stored.end()) continue;
    v1::StoredModel& model = *list.add_models();
    model.set_name(named->second.names.empty() ? entry.names.back() : named->second.names[0]);
    model.set_configured(!named->second.configured.empty());
    model.set_reference(entry.reference);
    model.set_path(ToValidUtf8(entry.file.string()));
    model.set_size_bytes(entry.bytes);
    model.set_quantization(entry.quant);
    model.set_commit(Origin::Read(entry.folder()).value_or(Origin()).commit);
    if (entry.last_used) SetProtoTime(*entry.last_used, *model.mutable_last_used());
  }
  std::ranges::sort(*list.mutable_models(), {}, &v1::StoredModel::name);
  return list;
}

void StoreAdmin::Stop() {
  {
    const MutexLock lock(mutex_);
    if (stopping_.exchange(true)) return;
  }
  pulls_.threads.Join();
  others_.threads.Join();
}

}  // namespace drover
