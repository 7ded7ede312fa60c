#include "daemon/service/provisioner.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "config/engines.h"
#include "daemon/service/store_admin.h"
#include "daemon/store/inventory.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

absl::StatusOr<ModelFile> FetchFile(const Store& store, const std::string& source,
                                    const FetchControl& control) {
  RETURN_IF_ERROR(control.Check());
  ASSIGN_OR_RETURN(const StoredModel model, FetchSource(store, source, control));
  return FileOf(model);
}

}  // namespace

ModelFile FileOf(const StoredModel& model) {
  return {model.path,  model.footprint,        model.digest_folder,
          model.lease, RealPathOf(model.path), model.preview};
}

void Provisioner::Start(Progress progress, std::function<void(const absl::Status&)> on_all_failed) {
  thread_ =
      std::thread([this, progress = std::move(progress), on_all_failed = std::move(on_all_failed)] {
        Provide(progress, on_all_failed);
      });
}

void Provisioner::Refresh() {
  const MutexLock lock(mutex_);
  refresh_ = true;
  woken_.notify_all();
}

std::vector<std::string> Provisioner::WantedSources() const {
  std::vector<std::string> sources = service_.pool.models().Awaited();
  for (const ModelSettingsPtr& model : service_.pool.models().Configured()) {
    if (TraitsOf(model->engine).runs_profiles) {
      service_.loop.Post([&pool = service_.pool, source = model->source] {
        pool.SetModelFile(source, ModelFile{source});
      });
    } else if (std::ranges::count(sources, model->source_key()) == 0) {
      sources.push_back(model->source_key());
    }
  }
  std::ranges::stable_partition(sources, [&](const std::string& source) {
    const absl::StatusOr<ModelReference> reference = ParseSourceKey(source);
    return reference.ok() && !store_.NeedsFetch(*reference);
  });
  return sources;
}

void Provisioner::Provide(const Progress& progress,
                          const std::function<void(const absl::Status&)>& on_all_failed) {
  std::vector<std::string> missing;
  for (int round = 1, failures = 0; !stopping_; ++round) {
    if (refresh_.exchange(false)) {
      missing = WantedSources();
      failures = 0;
      service_.loop.Post([&pool = service_.pool, missing] { pool.OnFetchingOnly(missing); });
    }
    const absl::Status failure = TryAll(missing, progress);
    const auto is_missing = [&](const ModelSettingsPtr& model) {
      return std::ranges::count(missing, model->source_key()) > 0;
    };
    if (round == 1 && !Interrupted() && !failure.ok() &&
        std::ranges::all_of(service_.pool.models().Configured(), is_missing))
      on_all_failed(failure);
    const absl::Duration wait =
        missing.empty() ? absl::Hours(24)
                        : BackoffDelay(++failures + 1, absl::Seconds(5),
                                       service_.settings.Get()->supervision.quarantine_retry, 0);
    const MutexLock lock(mutex_);
    woken_.wait_for(mutex_, absl::ToChronoMilliseconds(wait), [this] { return Interrupted(); });
  }
}

absl::Status Provisioner::TryAll(std::vector<std::string>& missing, const Progress& progress) {
  absl::Status first;
  std::erase_if(missing, [&](const std::string& source) {
    // If a reload interrupts a download that is still needed, the download later resumes.
    const absl::StatusOr<ModelFile> file =
        FetchFile(store_, source, {progress, [this] { return Interrupted(); }});
    if (Is(file.status(), Reason::kCancelled)) return false;
    if (!file.ok())
      spdlog::error("model {}: {}", Printable(source), Printable(file.status().message()));
    service_.loop.Post([&pool = service_.pool, source, file] { pool.SetModelFile(source, file); });
    first.Update(file.status());
    return file.ok();
  });
  return first;
}

void Provisioner::Stop() {
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
    woken_.notify_all();
  }
  if (thread_.joinable()) thread_.join();
}

}  // namespace drover
