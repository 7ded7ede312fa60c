#include "daemon/service/store_admin.h"

#include <spdlog/spdlog.h>

#include "absl/time/clock.h"
#include "daemon/service/provisioner.h"
#include "daemon/service/store_names.h"
#include "daemon/store/origin.h"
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

absl::Status CheckUpdateSuits(const ModelSettings& model, const std::filesystem::path& old_file,
                              const StoredModel& next) {
  absl::Status status = CheckContext(model, next.footprint);
  if (next.path != old_file) {
    status.Update(Failure(Reason::kBadSettings,
                          "the new version has another number of files; take the model out of "
                          "the config for the pull"));
  }
  return status.ok() ? status : WithContext(status, "model " + Quoted(model.name));
}

decltype(FetchControl::progress) Throttled(decltype(FetchControl::progress) progress) {
  return [progress = std::move(progress), last_step = std::string(), last_done = uint64_t{0}](
             std::string_view step, uint64_t done, uint64_t total) mutable {
    if (step == last_step && (total == 0 || (done < total && done - last_done < total / 200)))
      return;
    last_step = step;
    last_done = done;
    progress(step, done, total);
  };
}

}  // namespace

absl::StatusOr<StoredModel> FetchSource(const Store& store, const std::string& source,
                                        const FetchControl& control) {
  ASSIGN_OR_RETURN(const ModelReference reference, ParseSourceKey(source));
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
  const FetchControl control{Throttled(std::move(progress)),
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
  const std::shared_ptr<const ModelDirectory> directory = Directory();
  const ModelDirectory::Entry* served = directory->Find(wanted);
  const StoreEntry* stored = FindEntry(entries, *directory, wanted);
  const std::string source = stored != nullptr   ? stored->reference
                             : served != nullptr ? served->settings->source
                                                 : wanted;
  if (source != wanted && !IsHubReference(source))  // A local model has nothing to update.
    return Pulled{stored != nullptr ? stored->file.string() : source, ServedAs(wanted)};
  const absl::StatusOr<ModelReference> reference = ParseHubReference(source);
  if (!reference.ok()) {
    return WithContext(reference.status(),
                       "no model has that name, and Drover downloads only from Hugging Face (for a "
                       "local file, use droverd --model)");
  }
  std::vector<std::string> sources;  // Of the configured models that have the old file.
  ASSIGN_OR_RETURN(std::optional<StoredModel> model,
                   store_.Update(*reference, control,
                                 [&](const std::filesystem::path& old, const StoredModel& next) {
                                   return ApproveUpdate(old, next, control, sources);
                                 }));
  if (!model) {
    ASSIGN_OR_RETURN(model, store_.Resolve(*reference, control));
  }
  const ModelFile file = FileOf(model.value());
  for (const std::string& renewed : sources) {
    // With a projector of its own, a model has another set of files than the one in the store.
    const bool has_own = !ParseSourceKey(renewed).value_or(ModelReference()).mmproj.empty();
    const absl::StatusOr<StoredModel> own =
        has_own ? FetchSource(store_, renewed, control) : model.value();
    if (!own.ok()) {
      spdlog::error("model {}: {}", Printable(renewed), Printable(own.status().message()));
      continue;
    }
    service_.loop.Post([&pool = service_.pool, renewed, renewed_file = FileOf(*own)] {
      pool.RenewModelFile(renewed, renewed_file);
    });
  }
  catalog_.Refresh();
  return Pulled{file.path, ServedAs(reference->ToString())};
}

std::string StoreAdmin::ServedAs(const std::string& wanted) const {
  const std::shared_ptr<const ModelDirectory> directory = Directory();
  const ModelDirectory::Entry* served = directory->Find(wanted);
  return served != nullptr ? served->settings->name : "";
}

absl::Status StoreAdmin::ApproveUpdate(const std::filesystem::path& old_file,
                                       const StoredModel& next, const FetchControl& control,
                                       std::vector<std::string>& sources) const {
  const std::string real_path = RealPathOf(old_file);
  const absl::Duration patience = service_.settings.Get()->supervision.drain_timeout;
  for (const absl::Time deadline = absl::Now() + patience;;
       absl::SleepFor(absl::Milliseconds(50))) {
    bool busy = false;
    sources.clear();
    for (const ModelStatus& model : catalog_.Models()) {
      if (model.real_path != real_path) continue;
      busy |= model.running + model.waiting > 0;
      if (!model.configured) continue;
      RETURN_IF_ERROR(CheckUpdateSuits(*model.settings, old_file, next));
      sources.push_back(model.settings->source_key());
    }
    if (!busy) return absl::OkStatus();
    RETURN_IF_ERROR(control.Check());
    if (absl::Now() > deadline) {
      return Failure(Reason::kModelInUse, "it had requests all through ", HumanDuration(patience),
                     " (drain_timeout); pull again at a quieter time, or drain its devices first");
    }
    control.progress("Waiting for the model's requests to end", 0, 0);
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
  ASSIGN_OR_RETURN(const ChosenRemoval chosen,
                   ChooseRemoval(store_.root(), entries, *Directory(), wanted));
  return catalog_.Remove(chosen.removal, chosen.real_paths);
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
    const auto named = directory->stored.find(entry.real_path);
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
