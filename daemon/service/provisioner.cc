#include "daemon/service/provisioner.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "daemon/supervisor/backoff.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

constexpr int kMaxPulls = 16;

absl::StatusOr<std::string> Fetch(const Store& store, const std::string& source,
                                  const FetchControl& control, Footprint* footprint = nullptr) {
  ASSIGN_OR_RETURN(const ModelReference reference, ParseReference(source));
  try {
    ASSIGN_OR_RETURN(const std::filesystem::path file,
                     store.Resolve(reference, control, footprint));
    return file.string();
  } catch (const std::filesystem::filesystem_error& error) {
    return Failure(Reason::kStoreFailed, error.what());
  }
}

}  // namespace

void Provisioner::Start(Progress progress, std::function<void(const absl::Status&)> on_all_failed) {
  thread_ =
      std::thread([this, progress = std::move(progress), on_all_failed = std::move(on_all_failed)] {
        Provide(progress, on_all_failed);
      });
}

void Provisioner::Refresh() {
  const std::scoped_lock lock(mutex_);
  refresh_ = true;
  woken_.notify_all();
}

std::vector<std::string> Provisioner::WantedSources() const {
  std::vector<std::string> sources;
  const std::shared_ptr<const Settings> settings = service_.catalog.settings();
  for (const ModelSettings& model : settings->models) {
    if (model.engine != "llama") {
      service_.loop.Post([&pool = service_.pool, source = model.source] {
        pool.SetModelFile(source, ModelFile{source});
      });
    } else if (std::ranges::count(sources, model.source) == 0) {
      sources.push_back(model.source);
    }
  }
  std::ranges::stable_partition(sources, [&](const std::string& source) {
    const absl::StatusOr<ModelReference> reference = ParseReference(source);
    return reference.ok() && !store_.NeedsFetch(*reference);
  });
  return sources;
}

void Provisioner::Provide(const Progress& progress,
                          const std::function<void(const absl::Status&)>& on_all_failed) {
  std::vector<std::string> missing;
  for (int round = 1, failures = 0; !stopping_.HasBeenNotified(); ++round) {
    if (refresh_.exchange(false)) {
      missing = WantedSources();
      failures = 0;
    }
    const absl::Status failure = TryAll(missing, progress);
    const std::shared_ptr<const Settings> settings = service_.catalog.settings();
    const auto is_missing = [&](const ModelSettings& model) {
      return std::ranges::count(missing, model.source) > 0;
    };
    if (round == 1 && !refresh_ && !stopping_.HasBeenNotified() &&
        std::ranges::all_of(settings->models, is_missing))
      on_all_failed(failure);
    const absl::Duration wait = missing.empty()
                                    ? absl::Hours(24)
                                    : BackoffDelay(++failures + 1, absl::Seconds(5),
                                                   settings->supervision.quarantine_retry, 0);
    std::unique_lock lock(mutex_);
    woken_.wait_for(lock, absl::ToChronoMilliseconds(wait),
                    [&] { return refresh_ || stopping_.HasBeenNotified(); });
  }
}

absl::Status Provisioner::TryAll(std::vector<std::string>& missing, const Progress& progress) {
  absl::Status first;
  std::erase_if(missing, [&](const std::string& source) {
    // A download that a reload interrupts goes on from there, if it is still wanted.
    const auto cancelled = [this] { return refresh_ || stopping_.HasBeenNotified(); };
    Footprint sizes;
    const absl::StatusOr<std::string> path =
        cancelled() ? Failure(Reason::kCancelled, "cancelled")
                    : Fetch(store_, source, {progress, cancelled}, &sizes);
    if (Is(path.status(), Reason::kCancelled)) return false;
    absl::StatusOr<ModelFile> file =
        ModelFile{path.value_or(""), sizes.weight_bytes, sizes.token_bytes, sizes.trained_context};
    if (!path.ok()) {
      file = path.status();
      spdlog::error("model {}: {}", Printable(source), Printable(path.status().message()));
    }
    service_.loop.Post([&pool = service_.pool, source, file] { pool.SetModelFile(source, file); });
    first.Update(path.status());
    return path.ok();
  });
  return first;
}

void Provisioner::Remove(const std::string& source, Done<uint64_t> done) {
  service_.tasks.Post([this, source, done = std::move(done)] {
    const absl::StatusOr<ModelReference> reference = ParseReference(source);
    if (!reference.ok()) return done(reference.status());
    if (!IsHubReference(source))
      return done(Failure(Reason::kInvalidArgument,
                          "only hf:OWNER/REPO[:QUANT] can be removed, not ", Quoted(source)));
    std::vector<ModelReference> in_use;
    const std::shared_ptr<const Settings> settings = service_.catalog.settings();
    for (const ModelSettings& model : settings->models) {
      if (const auto used = ParseReference(model.source); used.ok() && model.engine == "llama")
        in_use.push_back(*used);
    }
    try {
      done(store_.Remove(*reference, in_use));
    } catch (const std::filesystem::filesystem_error& error) {
      done(Failure(Reason::kStoreFailed, error.what()));
    }
  });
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
    woken_.notify_all();
  }
  if (thread_.joinable()) thread_.join();
  pull_threads_.Join();
}

}  // namespace drover
