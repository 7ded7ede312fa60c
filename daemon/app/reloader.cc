#include "daemon/app/reloader.h"

#include <spdlog/spdlog.h>

#include "absl/strings/str_join.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

constexpr size_t kMaxWaiting = 64;
// How long a reload waits for a probe that only repeats an earlier one. A slower probe is run after
// the reload, so that a hung GPU driver cannot delay new API keys or certificates.
constexpr std::chrono::seconds kRepeatedProbeTime{3};

absl::Status Stopping() { return Failure(Reason::kShuttingDown, "the daemon is shutting down"); }

}  // namespace

Setup Reloader::Initial() {
  Setup setup = latest_;
  chooser_.Choose(setup.settings);
  NoteRuntimes(setup.settings);
  return setup;
}

void Reloader::Start(Hooks hooks) {
  hooks_ = std::move(hooks);
  thread_ = std::thread([this] { Run(); });
}

void Reloader::Reload(Callback done) {
  {
    const MutexLock lock(mutex_);
    if (!stopping_ && waiting_.size() < kMaxWaiting) {
      waiting_.push_back(std::move(done));
      woken_.notify_one();
      return;
    }
  }
  done(stopping_ ? Stopping()
                 : Failure(Reason::kQueueFull, kMaxWaiting, " reloads are already waiting"));
}

void Reloader::Stop() {
  std::vector<Callback> refused;
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
    refused.swap(waiting_);
    woken_.notify_one();
  }
  for (const Callback& done : refused) done(Stopping());
  if (thread_.joinable()) thread_.join();
}

std::vector<Reloader::Callback> Reloader::AwaitRequests() {
  const absl::Duration retry = chooser_.RetryAfter();
  const auto start = std::chrono::steady_clock::now();
  const MutexLock lock(mutex_);
  while (waiting_.empty() && !stopping_) {
    if (retry == absl::InfiniteDuration()) {
      woken_.wait(mutex_);
    } else if (woken_.wait_until(mutex_, start + absl::ToChronoNanoseconds(retry)) ==
               std::cv_status::timeout) {
      break;
    }
  }
  return std::exchange(waiting_, {});
}

void Reloader::Run() {
  while (!stopping_) {
    const std::vector<Callback> requests = AwaitRequests();
    if (requests.empty()) {
      if (!stopping_) ProbeAgain();
      continue;
    }
    hooks_.on_reloading(true);
    absl::StatusOr<v1::ReloadResponse> result = ReadAndApply();
    hooks_.on_reloading(false);
    if (!result.ok()) {
      spdlog::error("the reload was refused, and the old settings stay: {}",
                    result.status().message());
      if (!Is(result.status(), Reason::kShuttingDown))
        result = Failure(Reason::kBadSettings, result.status().message());
    } else {
      spdlog::info("reloaded");
      if (!result->needs_restart().empty())
        spdlog::warn("these change only with a restart: {}",
                     absl::StrJoin(result->needs_restart(), ", "));
    }
    for (const Callback& done : requests) done(result);
  }
}

absl::StatusOr<v1::ReloadResponse> Reloader::ReadAndApply() {
  ASSIGN_OR_RETURN(Setup read, hooks_.read());
  ASSIGN_OR_RETURN(const std::vector<std::string> kept,
                   KeepWhatNeedsRestart(latest_.settings, read.settings));
  Setup next = read;
  const auto deadline = std::chrono::steady_clock::now() + kRepeatedProbeTime;
  chooser_.Choose(
      next.settings, [this] { return stopping_.load(); },
      [&] { return std::chrono::steady_clock::now() > deadline; });
  NoteRuntimes(next.settings);
  RETURN_IF_ERROR(hooks_.apply(next));
  latest_ = std::move(read);
  v1::ReloadResponse response;
  response.mutable_needs_restart()->Assign(kept.begin(), kept.end());
  return response;
}

// Does not reread the config files, since an operator may be in the middle of editing them.
void Reloader::ProbeAgain() {
  Setup next = latest_;
  const auto reload_is_waiting = [this] {
    const MutexLock lock(mutex_);
    return !waiting_.empty();
  };
  if (!chooser_.Choose(next.settings, [this] { return stopping_.load(); }, reload_is_waiting))
    return;
  NoteRuntimes(next.settings);
  hooks_.apply(next).IgnoreError();  // It fails only during a shutdown.
}

}  // namespace drover
