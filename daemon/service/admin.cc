#include "daemon/service/admin.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "daemon/service/resolve_model.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

absl::StatusOr<v1::ListCrashesResponse> CrashesOf(const ServiceContext& service,
                                                  const std::string& name) {
  constexpr int kMaxCrashes = 1024;
  const Supervisor* only = nullptr;
  if (!name.empty()) {
    ASSIGN_OR_RETURN(only, service.pool.FindDevice(name));
  }
  std::vector<v1::Crash> crashes;
  for (const auto& device : service.pool.devices())
    std::ranges::copy(device->history().crashes(), std::back_inserter(crashes));
  std::ranges::stable_sort(crashes, {}, [](const v1::Crash& c) {
    return std::pair(c.time().seconds(), c.time().nanos());
  });
  v1::ListCrashesResponse list = service.events.EarlierCrashes();
  crashes.insert(crashes.begin(), list.crashes().begin(), list.crashes().end());
  list.clear_crashes();
  std::map<std::string, size_t> counts;
  for (const v1::Crash& crash : std::views::reverse(crashes)) {
    if ((only == nullptr || only->name() == crash.device()) &&
        ++counts[crash.device()] <= CrashHistory::kKept && list.crashes_size() < kMaxCrashes)
      *list.add_crashes() = crash;
  }
  std::reverse(list.mutable_crashes()->pointer_begin(), list.mutable_crashes()->pointer_end());
  return list;
}

absl::StatusOr<v1::Worker> CarryOut(Pool& pool, const std::string& name, WorkerAction order) {
  if (pool.shutting_down()) return Failure(Reason::kShuttingDown, "the daemon is shutting down");
  ASSIGN_OR_RETURN(Supervisor* const device, pool.FindDevice(name));
  if (order == WorkerAction::kDrain) {
    device->Disable(/*now=*/false);
  } else if (order == WorkerAction::kEnable) {
    device->Enable();
  } else {
    device->Restart(order == WorkerAction::kRestartNow);
  }
  // Read the status first: if a reload has removed the device, Advance() may destroy it.
  const v1::Worker before = device->Status();
  pool.Advance();
  const v1::ListWorkersResponse list = pool.Workers();
  const auto after = std::ranges::find(list.workers(), before.device(), &v1::Worker::device);
  return after == list.workers().end() ? before : *after;
}

}  // namespace

void ListWorkers(const ServiceContext& service, Done<v1::ListWorkersResponse> done) {
  service.loop.Post([&pool = service.pool, done = std::move(done)] { done(pool.Workers()); });
}

void ListLoadedModels(const ServiceContext& service, Done<v1::ListLoadedModelsResponse> done) {
  service.loop.Post([&pool = service.pool, done = std::move(done)] { done(pool.Loaded()); });
}

void CheckHealth(const ServiceContext& service, std::function<void(absl::Status)> done) {
  service.loop.Post([&pool = service.pool, done = std::move(done)] {
    if (pool.stopping()) return done(Failure(Reason::kShuttingDown, "the daemon is shutting down"));
    const std::vector<ModelStatus> models = pool.Models();
    const ModelStatus* model = FindUnhealthy(models);
    if (model == nullptr) return done(absl::OkStatus());
    done(Failure(Reason::kModelUnavailable, "model ", Quoted(model->settings->name),
                 model->state == v1::MODEL_STATE_LOADING ? " is loading" : " is unavailable"));
  });
}

void Scrape(const ServiceContext& service, Done<std::string> done) {
  service.loop.Post([service, done = std::move(done)] {
    std::vector<ModelStatus> models = service.pool.Models();
    std::erase_if(models, [](const ModelStatus& model) {
      return !model.configured && !model.last_used && !model.pinned;
    });
    done(service.metrics.Scrape(models, service.pool.Workers(), service.pool.checkpoint_bytes()));
  });
}

void PinModel(const ServiceContext& service, const std::string& model, bool pinned,
              Done<std::string> done) {
  service.loop.Post(
      [&pool = service.pool, name = ResolveModel(service, model), pinned, done = std::move(done)] {
        const absl::Status status = name.ok() ? pool.Pin(*name, pinned) : name.status();
        done(status.ok() ? name : status);
      });
}

void ListCrashes(const ServiceContext& service, std::string device,
                 Done<v1::ListCrashesResponse> done) {
  service.loop.Post([service, device = std::move(device), done = std::move(done)] {
    done(CrashesOf(service, device));
  });
}

void ControlWorker(const ServiceContext& service, std::string device, WorkerAction order,
                   Done<v1::Worker> done) {
  service.loop.Post([&pool = service.pool, device = std::move(device), order,
                     done = std::move(done)] { done(CarryOut(pool, device, order)); });
}

}  // namespace drover
