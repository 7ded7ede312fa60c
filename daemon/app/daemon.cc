#include "daemon/app/daemon.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <csignal>

#include "absl/strings/ascii.h"
#include "config/engines.h"
#include "daemon/app/greeting.h"
#include "daemon/app/log.h"
#include "daemon/app/preflight.h"
#include "daemon/app/reloader.h"
#include "daemon/app/signals.h"
#include "daemon/app/systemd.h"
#include "daemon/background/journal_keeper.h"
#include "daemon/frontend/dialects.h"
#include "daemon/frontend/grpc/grpc_server.h"
#include "daemon/frontend/http/router.h"
#include "daemon/frontend/http/server.h"
#include "daemon/frontend/listener/descriptors.h"
#include "daemon/frontend/listener/inherited_sockets.h"
#include "daemon/frontend/ollama/store_dialect.h"
#include "daemon/service/disk_cache.h"
#include "daemon/service/provisioner.h"
#include "daemon/supervisor/asio/event_loop.h"
#include "lib/download/meter.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/hardware/backends.h"
#include "lib/process/proc.h"
#include "lib/text/display.h"

namespace drover {
namespace {

std::filesystem::path WorkerProgram(const Settings& settings) {
  return settings.worker_program.empty() ? BesideThisProgram("drover-worker")
                                         : settings.worker_program;
}

class Daemon {
 public:
  Daemon(Setup setup, Reloader& reloader, const std::filesystem::path& worker_program)
      : reloader_(reloader),
        settings_(setup.settings),
        loop_(setup.settings.supervision, worker_program),
        pool_(setup.settings, loop_,
              {[this](const v1::Event& event) { events_.Add(event); },
               [this] { OnChange(); },
               {std::bind_front(&DiskCache::OnWanted, &disk_cache_),
                std::bind_front(&DiskCache::OnDamaged, &disk_cache_)}}),
        store_(setup.settings.store, worker_program, Hub::FromEnvironment()),
        server_(service_, auth_, journal_.background(),
                {events_, store_admin_, std::bind_front(&Reloader::Reload, &reloader)}),
        listener_limits_(WithinDescriptors(setup.settings)),
        http_(listener_limits_, router_) {
    auth_.SetKeys(std::move(setup.keys));
  }

  ExitCode Run(std::function<absl::StatusOr<Setup>()> read_again) {
    pool_.SetStored(catalog_.FirstList());
    if (const absl::Status status = Listen(); !status.ok()) {
      spdlog::error("{}", status.message());
      return kExitUnavailable;
    }
    loop_.Start([this] { return std::min(pool_.Advance(), systemd_.Tick(loop_.Now())); });
    journal_.Start();
    disk_cache_.Start();
    catalog_.Start();
    provisioner_.Start([this](std::string_view step, uint64_t done,
                              uint64_t total) { meter_.Show(step, done, total); },
                       [this](const absl::Status& why) {
                         fetch_failure_ = ExitCodeOf(why);
                         GiveUp();
                       });
    reloader_.Start({std::move(read_again), std::bind_front(&Daemon::Apply, this),
                     std::bind_front(&Daemon::MoveModels, this), [this](bool reloading) {
                       loop_.RunAndWait(
                           [&] { reloading ? systemd_.Reloading() : systemd_.Reloaded(); });
                     }});
    int signal = 0;
    while (!gave_up_ && (signal == 0 || signal == SIGHUP)) {
      signal = signals_.Wait(absl::InfiniteDuration());
      if (signal == SIGHUP) reloader_.Reload(absl::ZeroDuration(), [](const auto& /*logged*/) {});
    }
    const bool gave_up = gave_up_;
    if (gave_up) spdlog::error("there is no model to serve");
    ShutDown(gave_up            ? "because it had no model to serve"
             : signal == SIGINT ? "on SIGINT"
                                : "on SIGTERM");
    return gave_up ? fetch_failure_.load() : kExitOk;
  }

 private:
  absl::Status Listen() {
    const std::shared_ptr<const Settings> settings = settings_.Get();
    InheritedSockets inherited = InheritedSockets::Take(settings->grpc, settings->http);
    socket_activated_ = !inherited.grpc.empty() || !inherited.http.empty();
    // Start HTTP first: unlike the gRPC server, it can be stopped again before the event loop runs.
    if (!settings->http.empty()) {
      ASSIGN_OR_RETURN(http_address_,
                       http_.Start(settings->http, settings->tls, std::move(inherited.http)));
    }
    ASSIGN_OR_RETURN(address_, server_.Start(listener_limits_, std::move(inherited.grpc)));
    if (!http_address_.empty()) spdlog::info("HTTP is served on {}", http_address_);
    spdlog::info("droverd " DROVER_VERSION " is listening on {}", address_);
    return absl::OkStatus();
  }

  static ExitCode ExitCodeOf(const absl::Status& why) {
    const bool outside = Is(why, Reason::kDownloadFailed) || Is(why, Reason::kStoreFailed) ||
                         Is(why, Reason::kInternal);
    return outside ? kExitUnavailable : kExitBadModel;
  }

  // On the reloader's thread.
  absl::Status Apply(const Setup& next, const std::function<bool()>& cancelled,
                     Reloader::Settled settled) {
    std::vector<ModelStatus> running;
    GpuInfo gpus;
    loop_.RunAndWait([&] {
      running = OnlyConfigured(pool_.Models());
      for (const auto& device : pool_.devices()) {
        if (device->info().memory > 0 && device->crashes_since_ready() == 0)
          gpus[absl::AsciiStrToLower(device->settings().backend)] = device->info();
      }
    });
    ASSIGN_OR_RETURN(const SourceFiles files,
                     Preflight(next.settings, store_, gpus, running, {.cancelled = cancelled}));
    bool stopping = false;
    loop_.RunAndWait([&] {
      stopping = pool_.stopping();
      if (stopping) return;
      pool_.Reload(next.settings, files,
                   [this, settled = std::move(settled)](const absl::Status& outcome,
                                                        const Settings& in_force) {
                     if (!outcome.ok()) Publish(in_force);
                     settled(outcome);
                   });
      // A failed reload leaves the new keys in place, so that a revoked key never comes back.
      auth_.SetKeys(next.keys);
      Publish(next.settings);
    });
    return stopping ? Failure(Reason::kShuttingDown, "the daemon is shutting down")
                    : absl::OkStatus();
  }

  // On the reloader's thread.
  void MoveModels(const Settings& settings) {
    loop_.RunAndWait([&] {
      if (!pool_.stopping()) pool_.Reconfigure(settings);
    });
  }

  // Gives the pool's new settings to the rest of the daemon.
  void Publish(const Settings& settings) {
    settings_.Set(settings);
    SetLogLevel(settings.log_level);
    provisioner_.Refresh();
  }

  // Under systemd the daemon stays up instead, reports why it cannot serve, and keeps retrying.
  void GiveUp() {
    if (systemd_.present()) return;
    gave_up_ = true;
    signals_.Wake();
  }

  // On the loop's thread.
  void OnChange() {
    const std::vector<ModelStatus> models = pool_.Models();
    server_.SetHealth(models, pool_.stopping());
    catalog_.Wake();
    const std::vector<ModelStatus> configured = OnlyConfigured(models);
    if (systemd_.present()) return systemd_.OnChange(configured, pool_.Workers());
    if (served_ || pool_.shutting_down()) return;
    const auto ready = std::ranges::find_if(configured, [](const ModelStatus& m) {
      return m.state == v1::MODEL_STATE_READY || m.state == v1::MODEL_STATE_UNLOADED;
    });
    const auto is_hopeless = [](const ModelStatus& m) {
      return Is(m.problem, Reason::kModelUnavailable) || Is(m.problem, Reason::kModelTooLarge);
    };
    if (ready != configured.end() || configured.empty()) {
      served_ = true;
      PrintLine(Greeting(models, configured.empty() ? nullptr : &*ready,
                         {address_, http_address_, !settings_.Get()->tls.certificate.empty()}));
    } else if (std::ranges::all_of(configured, is_hopeless) &&
               std::ranges::any_of(configured, &ModelStatus::has_file)) {
      GiveUp();
    }
  }

  bool AwaitStopSignal(absl::Duration wait) {
    const auto end = std::chrono::steady_clock::now() + absl::ToChronoNanoseconds(wait);
    for (auto now = end - absl::ToChronoNanoseconds(wait); now < end;
         now = std::chrono::steady_clock::now()) {
      if (const int signal = signals_.Wait(absl::FromChrono(end - now) + absl::Milliseconds(1));
          signal != 0 && signal != SIGHUP)
        return true;
    }
    return false;
  }

  // Returns false at a second signal.
  bool AwaitWhile(const std::function<bool()>& busy,
                  std::chrono::steady_clock::time_point deadline) {
    while (busy() && std::chrono::steady_clock::now() < deadline) {
      if (AwaitStopSignal(absl::Milliseconds(10))) return false;
    }
    return true;
  }

  // With inherited sockets, the daemon refuses nothing. It goes on as before until the requests
  // that are open now have ended, so that those keep no new client waiting. Then it leaves new
  // connections to the next daemon, and serves those that it has until they are done. Returns the
  // deadline for what is left.
  std::chrono::steady_clock::time_point HandOver(absl::Duration grace) {
    const auto after_grace = [&] {
      return std::chrono::steady_clock::now() + absl::ToChronoNanoseconds(grace);
    };
    Ticket last = 0;
    loop_.RunAndWait([&] { last = pool_.last_ticket(); });
    bool jobs_stopped = false;
    const auto earlier_requests_run = [&] {
      bool any = false;
      bool waiting = false;
      loop_.RunAndWait([&] {
        any = pool_.HasForegroundRequestsUpTo(last);
        waiting = pool_.HasWaitingForegroundRequestsUpTo(last, absl::Seconds(1));
      });
      // A queued request may be behind a job that it cannot preempt, and would then fail when the
      // drain ends.
      if (waiting && !std::exchange(jobs_stopped, true)) journal_.StopJobs();
      return any;
    };
    if (!AwaitWhile(earlier_requests_run, after_grace())) return {};
    journal_.Suspend();
    store_admin_.Stop();
    const auto deadline = after_grace();
    http_.BeginHandover();
    server_.BeginHandover();
    // Wait for GOAWAY first. A client whose stream failed earlier would continue it on this daemon,
    // and so delay the next one.
    if (!AwaitWhile([&] { return server_.MayGetCalls(); }, deadline)) return {};
    loop_.RunAndWait([&] { pool_.EndRequestsUpTo(last); });
    if (!AwaitWhile([&] { return http_.InHandover() || server_.InHandover(); }, deadline))
      return {};
    return deadline;
  }

  void ShutDown(std::string_view why) {
    const Supervision rules = settings_.Get()->supervision;
    loop_.RunAndWait([&] {
      pool_.AnnounceShutdown();
      systemd_.Stopping();
    });
    http_.Drain();
    // A second signal ends this wait too.
    const bool hurry = rules.shutdown_delay > absl::ZeroDuration() && !gave_up_ &&
                       AwaitStopSignal(rules.shutdown_delay);
    const absl::Duration grace = hurry ? absl::ZeroDuration() : rules.drain_timeout;
    spdlog::info("stopping; running requests have {} to finish", HumanDuration(grace));
    auto deadline = std::chrono::steady_clock::now() + absl::ToChronoNanoseconds(grace);
    if (socket_activated_) deadline = HandOver(grace);
    journal_.Suspend();
    loop_.RunAndWait(
        [&] { pool_.ShutDown(absl::FromChrono(deadline - std::chrono::steady_clock::now())); });
    reloader_.Stop();
    provisioner_.Stop();
    store_admin_.Stop();
    for (bool stopped = false; !stopped || ((server_.HasOpenReplies() || http_.HasOpenReplies()) &&
                                            std::chrono::steady_clock::now() < deadline);) {
      // A second signal ends the drain.
      if (AwaitStopSignal(absl::Milliseconds(10))) {
        deadline = {};
        loop_.RunAndWait([&] { pool_.ShutDown(absl::ZeroDuration()); });
      }
      loop_.RunAndWait([&] { stopped = pool_.HasShutDown(); });
    }
    catalog_.Stop();
    disk_cache_.Stop();
    events_.Close();
    http_.Stop();
    server_.Stop();
    journal_.Stop(why);
    tasks_.Join();
    loop_.Stop();
    spdlog::info("stopped");
  }

  Reloader& reloader_;
  SharedSettings settings_;
  Signals signals_;
  SystemdNotifier systemd_;
  ApiKeyAuth auth_;
  Metrics metrics_{DroppedLogLines};
  ProgressMeter meter_{[](const std::string& line) { spdlog::info(line); }};
  EventLog events_;
  EventLoop loop_;
  Pool pool_;
  TaskPool tasks_{2};
  FormatCache formats_;
  ServiceContext service_{loop_, tasks_, pool_, settings_, formats_, metrics_, events_};
  DiskCache disk_cache_{service_};
  JournalKeeper journal_{service_, events_, std::bind_front(&ApiKeyAuth::IsCurrentId, &auth_)};
  Dialects dialects_{journal_.background()};
  Store store_;
  Provisioner provisioner_{service_, store_};
  StoreCatalog catalog_{service_, store_};
  StoreAdmin store_admin_{service_, store_, catalog_};
  OllamaStoreDialect ollama_store_{store_admin_};
  GrpcServer server_;
  Router router_{service_, auth_, dialects_.List(&ollama_store_)};
  const Limits listener_limits_;
  HttpServer http_;
  std::string http_address_;

  std::string address_;
  bool socket_activated_ = false;
  bool served_ = false;
  std::atomic<bool> gave_up_ = false;
  std::atomic<ExitCode> fetch_failure_ = kExitBadModel;
};

}  // namespace

Settings EffectiveSettings(Setup setup) {
  const std::filesystem::path worker = WorkerProgram(setup.settings);
  Settings settings = Reloader(std::move(setup), worker).Initial().settings;
  settings.worker_program = worker;
  return settings;
}

absl::Status CheckSetup(Setup setup) {
  const Settings settings = EffectiveSettings(std::move(setup));
  const std::filesystem::path& worker = settings.worker_program;
  const auto is_gpu = [](const DeviceSettings& device) {
    return TraitsOf(device.engine).uses_llama_cpp && !IsCpu(device);
  };
  GpuInfo gpus;
  if (std::ranges::any_of(settings.devices, is_gpu)) {
    // A GPU that cannot be listed now may be there when the daemon runs.
    for (const Backend& gpu :
         ListUsableBackends(worker, settings.store).value_or(std::vector<Backend>()))
      gpus[absl::AsciiStrToLower(gpu.name)] = {.memory = gpu.memory, .uses_ram = gpu.kind != "gpu"};
  }
  return Preflight(settings, Store(settings.store, worker, Hub::FromEnvironment()), gpus, {}, {})
      .status();
}

ExitCode RunDaemon(Setup setup, std::function<absl::StatusOr<Setup>()> read_again) {
  const std::filesystem::path worker = WorkerProgram(setup.settings);
  Reloader reloader(std::move(setup), worker);
  return Daemon(reloader.Initial(), reloader, worker).Run(std::move(read_again));
}

}  // namespace drover
