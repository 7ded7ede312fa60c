#include "daemon/app/daemon.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <cstdio>

#include "daemon/api/grpc_server.h"
#include "daemon/app/signals.h"
#include "daemon/http/server.h"
#include "daemon/openai/api.h"
#include "hardware/backends.h"
#include "hardware/npus.h"
#include "process/proc.h"
#include "progress/meter.h"
#include "status/failure.h"
#include "status/macros.h"
#include "text/display.h"

namespace drover {
namespace {

// The command line program, as it can be typed from here.
std::string ClientCommand(const std::string& address) {
  std::error_code error;
  const std::filesystem::path program = BesideThisProgram("drover");
  const std::string near = std::filesystem::proximate(program, error);
  const std::string path = near.starts_with("..") || error ? program.string() : "./" + near;
  return address == kDefaultAddress ? path : absl::StrCat(path, " --server ", address);
}

void ChooseDevice(Settings& settings, const std::filesystem::path& worker) {
  const absl::StatusOr<std::vector<Backend>> backends = ListBackends(worker);
  if (!backends.ok()) spdlog::error("{}", backends.status().message());
  const std::optional<Backend> gpu = BestGpu(backends.value_or(std::vector<Backend>()));
  if (gpu) UseBestDevice(settings, "gpu0", gpu->name);
  spdlog::info("no device is configured; the best that llama.cpp can drive is {}",
               gpu ? absl::StrCat(gpu->name, " (", gpu->description, ")") : "the CPU");
  for (const Npu& npu : FindNpus())
    spdlog::info("{} needs its vendor's program; `drover devices` shows the config", npu.name);
}

class Daemon {
 public:
  Daemon(const Settings& settings, const std::filesystem::path& worker_program)
      : settings_(settings),
        loop_(settings.supervision, worker_program),
        pool_(settings, loop_,
              {[this](const v1::Event& event) { events_.Add(event); }, [this] { OnChange(); }}),
        catalog_(settings),
        provisioner_(runtime_, Store(settings.store, worker_program, Hub::FromEnvironment())),
        server_(runtime_, events_, provisioner_) {}

  ExitCode Run() {
    if (const absl::Status status = OpenDoors(); !status.ok()) {
      spdlog::error("{}", status.message());
      return kExitUnavailable;
    }
    loop_.Start([this] { return pool_.Advance(); });
    provisioner_.Start([this](std::string_view step, uint64_t done,
                              uint64_t total) { meter_.Show(step, done, total); },
                       [this](const absl::Status& why) {
                         fetch_failure_ = ExitCodeOf(why);
                         GiveUp();
                       });
    while (!gave_up_ && !signals_.Wait(absl::InfiniteDuration())) {
    }
    const bool gave_up = gave_up_;
    if (gave_up) spdlog::error("there is no model to serve");
    ShutDown();
    return gave_up ? fetch_failure_.load() : kExitOk;
  }

 private:
  absl::Status OpenDoors() {
    // HTTP first: it is the one that can be closed again before the loop runs.
    if (!settings_.http.empty()) {
      ASSIGN_OR_RETURN(http_address_, http_.Start(settings_.http));
    }
    ASSIGN_OR_RETURN(address_, server_.Start());
    if (!http_address_.empty()) spdlog::info("HTTP is served on {}", http_address_);
    spdlog::info("droverd " DROVER_VERSION " is listening on {}", address_);
    return absl::OkStatus();
  }

  static ExitCode ExitCodeOf(const absl::Status& why) {
    const bool outside = Is(why, Reason::kDownloadFailed) || Is(why, Reason::kStoreFailed) ||
                         Is(why, Reason::kInternal);
    return outside ? kExitUnavailable : kExitBadModel;
  }

  void GiveUp() {
    gave_up_ = true;
    signals_.Wake();
  }

  // On the loop's thread.
  void OnChange() {
    const std::vector<ModelStatus> models = pool_.Models();
    server_.SetHealth(models, pool_.shutting_down());
    if (served_ || pool_.shutting_down()) return;
    const auto ready = std::ranges::find(models, v1::MODEL_STATE_READY, &ModelStatus::state);
    if (ready != models.end()) {
      served_ = true;
      const std::string command = ClientCommand(address_);
      std::printf(
          "\nDrover is serving %s. In another terminal, try:\n\n  %s chat %s\"What is the capital "
          "of France?\"\n  %s status\n\n",
          ready->settings->name.c_str(), command.c_str(),
          models.size() > 1 ? absl::StrCat("--model ", Quoted(ready->settings->name), " ").c_str()
                            : "",
          command.c_str());
      if (!http_address_.empty() && !http_address_.starts_with("unix:"))
        std::printf("OpenAI clients take the base URL http://%s/v1\n\n", http_address_.c_str());
      std::fflush(stdout);
    } else if (std::ranges::all_of(
                   models,
                   [](const ModelStatus& m) { return Is(m.problem, Reason::kModelUnavailable); }) &&
               std::ranges::any_of(models, &ModelStatus::has_file)) {
      GiveUp();
    }
  }

  void ShutDown() {
    const absl::Duration grace = settings_.supervision.drain_timeout;
    spdlog::info("stopping; running requests have {} to finish", FormatSpan(grace));
    auto deadline = std::chrono::steady_clock::now() + absl::ToChronoNanoseconds(grace);
    loop_.Call([&] { pool_.ShutDown(grace); });
    http_.Drain();
    provisioner_.Stop();
    for (bool stopped = false; !stopped || ((server_.HasOpenReplies() || http_.HasOpenReplies()) &&
                                            std::chrono::steady_clock::now() < deadline);) {
      // A second signal ends the drain.
      if (signals_.Wait(absl::Milliseconds(10))) {
        deadline = {};
        loop_.Call([&] { pool_.ShutDown(absl::ZeroDuration()); });
      }
      loop_.Call([&] { stopped = pool_.HasShutDown(); });
    }
    events_.Close();
    http_.Stop();
    server_.Stop();
    tasks_.Join();
    loop_.Stop();
    spdlog::info("stopped");
  }

  const Settings& settings_;
  Signals signals_;
  ProgressMeter meter_;
  EventLog events_;
  EventLoop loop_;
  Pool pool_;
  TaskPool tasks_{2};
  Catalog catalog_;
  Runtime runtime_{settings_, loop_, pool_, tasks_, catalog_};
  Provisioner provisioner_;
  GrpcServer server_;
  OpenAiApi routes_{runtime_};
  HttpServer http_{settings_.limits, routes_};
  std::string http_address_;

  std::string address_;
  bool served_ = false;
  std::atomic<bool> gave_up_ = false;
  std::atomic<ExitCode> fetch_failure_ = kExitBadModel;
};

}  // namespace

ExitCode RunDaemon(Settings settings) {
  const std::filesystem::path worker = settings.worker_program.empty()
                                           ? BesideThisProgram("drover-worker")
                                           : settings.worker_program;
  if (settings.best_device) ChooseDevice(settings, worker);
  return Daemon(settings, worker).Run();
}

}  // namespace drover
