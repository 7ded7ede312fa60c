#include "daemon/service/store_admin.h"

#include <spdlog/spdlog.h>

#include "config/engines.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

constexpr int kMaxOpenInLane = 16;

absl::Status ShuttingDown() {
  return Failure(Reason::kShuttingDown, "the daemon is shutting down");
}

// A path would let a client reach files on the daemon's machine.
absl::Status CheckIsHubReference(const std::string& source, std::string_view verb) {
  if (IsHubReference(source)) return absl::OkStatus();
  return Failure(Reason::kInvalidArgument, "only hf:OWNER/REPO[:QUANT] can be ", verb, ", not ",
                 Quoted(source));
}

}  // namespace

absl::StatusOr<StoredModel> FetchSource(const Store& store, const std::string& source,
                                        const FetchControl& control) {
  ASSIGN_OR_RETURN(const ModelReference reference, ParseReference(source));
  try {
    return store.Resolve(reference, control);
  } catch (const std::filesystem::filesystem_error& error) {
    return Failure(Reason::kStoreFailed, error.what());
  }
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

CancelHandle StoreAdmin::Pull(const std::string& source, decltype(FetchControl::progress) progress,
                              const Done<std::string>& done) {
  const auto cancelled = std::make_shared<std::atomic<bool>>(false);
  const auto pull = [this, source, cancelled, progress = std::move(progress), done] {
    const absl::StatusOr<StoredModel> model =
        FetchSource(store_, source, {progress, [&] { return *cancelled || stopping_; }});
    const absl::Status status = !model.ok() && stopping_ ? ShuttingDown() : model.status();
    spdlog::info("pull of {}: {}", Printable(source),
                 Printable(model.ok() ? model->path.string() : status.message()));
    done(model.ok() ? absl::StatusOr<std::string>(model->path.string()) : status);
  };
  absl::Status status = CheckIsHubReference(source, "pulled");
  if (status.ok()) status = Post(pulls_, pull);
  if (!status.ok()) done(status);
  return [cancelled] { *cancelled = true; };
}

void StoreAdmin::Remove(const std::string& source, const Done<uint64_t>& done) {
  const absl::Status status = Post(deletions_, [this, source, done] { done(RemoveNow(source)); });
  if (!status.ok()) done(status);
}

absl::StatusOr<uint64_t> StoreAdmin::RemoveNow(const std::string& source) const {
  if (stopping_) return ShuttingDown();
  ASSIGN_OR_RETURN(const ModelReference reference, ParseReference(source));
  RETURN_IF_ERROR(CheckIsHubReference(source, "removed"));
  std::vector<ModelReference> configured;
  for (const ModelSettingsPtr& model : models_.Configured()) {
    if (const auto used = ParseReference(model->source);
        used.ok() && !TraitsOf(model->engine).runs_profiles)
      configured.push_back(*used);
  }
  try {
    return store_.Remove(reference, configured);
  } catch (const std::filesystem::filesystem_error& error) {
    return Failure(Reason::kStoreFailed, error.what());
  }
}

void StoreAdmin::Stop() {
  {
    const MutexLock lock(mutex_);
    if (stopping_.exchange(true)) return;
  }
  pulls_.threads.Join();
  deletions_.threads.Join();
}

}  // namespace drover
