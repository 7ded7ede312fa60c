#include "daemon/service/provisioner.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "daemon/supervisor/backoff.h"
#include "status/failure.h"
#include "status/macros.h"
#include "text/display.h"

namespace drover {
namespace {

constexpr int kMaxPulls = 16;

absl::StatusOr<std::string> Fetch(const Store& store, const std::string& source,
                                  const FetchControl& control) {
  ASSIGN_OR_RETURN(const ModelReference reference, ParseReference(source));
  try {
    ASSIGN_OR_RETURN(const std::filesystem::path file, store.Resolve(reference, control));
    return file.string();
  } catch (const std::filesystem::filesystem_error& error) {
    return Failure(Reason::kStoreFailed, error.what());
  }
}

}  // namespace

void Provisioner::Start(Progress progress, std::function<void(const absl::Status&)> on_all_failed) {
  thread_ =
      std::thread([this, progress = std::move(progress), on_all_failed = std::move(on_all_failed)] {
        std::vector<const ModelSettings*> missing;
        missing.reserve(runtime_.settings.models.size());
        for (const ModelSettings& model : runtime_.settings.models) {
          if (model.engine == "llama") {
            missing.push_back(&model);
          } else {
            runtime_.loop.Post(
                [this, &model] { runtime_.pool.SetModelFile(model.name, model.source); });
          }
        }
        // Models that are at hand do not wait for a download.
        std::ranges::stable_partition(missing, [&](const ModelSettings* model) {
          const absl::StatusOr<ModelReference> reference = ParseReference(model->source);
          return reference.ok() && !store_.NeedsFetch(*reference);
        });
        for (int round = 1;; ++round) {
          const absl::Status failure = TryAll(missing, progress);
          if (missing.empty() || stopping_.HasBeenNotified()) return;
          if (missing.size() == runtime_.settings.models.size()) return on_all_failed(failure);
          const absl::Duration wait = BackoffDelay(
              round + 1, absl::Seconds(5), runtime_.settings.supervision.quarantine_retry, 0);
          if (stopping_.WaitForNotificationWithTimeout(wait)) return;
        }
      });
}

absl::Status Provisioner::TryAll(std::vector<const ModelSettings*>& missing,
                                 const Progress& progress) {
  absl::Status first;
  std::erase_if(missing, [&](const ModelSettings* model) {
    const absl::StatusOr<std::string> file =
        Fetch(store_, model->source, {progress, [this] { return stopping_.HasBeenNotified(); }});
    runtime_.loop.Post(
        [&pool = runtime_.pool, model, file] { pool.SetModelFile(model->name, file); });
    if (!file.ok() && !Is(file.status(), Reason::kCancelled)) {
      spdlog::error("model {}: {}", model->name, Printable(file.status().message()));
    }
    first.Update(file.status());
    return file.ok();
  });
  return first;
}

CancelHandle Provisioner::Pull(const std::string& source, Progress progress,
                               Done<std::string> done) {
  const auto cancelled = std::make_shared<std::atomic<bool>>(false);
  const std::scoped_lock lock(mutex_);
  if (!IsHubReference(source)) {
    // A path would let a client read files on the daemon's machine.
    done(Failure(Reason::kInvalidArgument, "only hf:OWNER/REPO[:QUANT] can be pulled, not ",
                 Quoted(source)));
  } else if (stopping_.HasBeenNotified()) {
    done(Failure(Reason::kShuttingDown, "the daemon is shutting down"));
  } else if (pulls_ == kMaxPulls) {
    done(Failure(Reason::kQueueFull, kMaxPulls, " pulls are already under way"));
  } else {
    ++pulls_;
    pull_threads_.Post([this, source, cancelled, progress = std::move(progress),
                        done = std::move(done)] {
      absl::StatusOr<std::string> file = Fetch(
          store_, source, {progress, [&] { return *cancelled || stopping_.HasBeenNotified(); }});
      if (!file.ok() && stopping_.HasBeenNotified())
        file = Failure(Reason::kShuttingDown, "the daemon is shutting down");
      spdlog::info("pull of {}: {}", Printable(source),
                   Printable(file.ok() ? *file : file.status().message()));
      done(std::move(file));
      const std::scoped_lock inner(mutex_);
      --pulls_;
    });
  }
  return [cancelled] { *cancelled = true; };
}

void Provisioner::Stop() {
  {
    const std::scoped_lock lock(mutex_);
    if (stopping_.HasBeenNotified()) return;
    stopping_.Notify();
  }
  if (thread_.joinable()) thread_.join();
  pull_threads_.Join();
}

}  // namespace drover
