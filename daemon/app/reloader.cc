#include "daemon/app/reloader.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

constexpr size_t kMaxWaiting = 64;
constexpr absl::Duration kLongestWait = absl::Minutes(1);
// How long a reload waits for a probe that only repeats an earlier one. A slower probe is run after
// the reload, so that a hung GPU driver cannot delay new API keys or certificates.
constexpr std::chrono::seconds kRepeatedProbeTime{3};

absl::Status Stopping() { return Failure(Reason::kShuttingDown, "the daemon is shutting down"); }

}  // namespace

Setup Reloader::Initial() {
  Setup setup = latest_;
  chooser_.Choose(setup.settings);
  FitToMachine(setup.settings);
  return setup;
}

void Reloader::Start(Hooks hooks) {
  hooks_ = std::move(hooks);
  thread_ = std::thread([this] { Run(); });
}

void Reloader::Reload(absl::Duration patience, Callback done) {
  const absl::Duration wait = std::clamp(patience * 0.8, absl::ZeroDuration(), kLongestWait);
  {
    const MutexLock lock(mutex_);
    if (!stopping_ && waiting_.size() < kMaxWaiting) {
      waiting_.push_back({std::move(done), Clock::now() + absl::ToChronoNanoseconds(wait)});
      woken_.notify_one();
      return;
    }
  }
  done(stopping_ ? Stopping()
                 : Failure(Reason::kQueueFull, kMaxWaiting, " reloads are already waiting"));
}

void Reloader::Stop() {
  std::vector<Request> refused;
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
    refused.swap(waiting_);
    woken_.notify_one();
  }
  for (const Request& request : refused) request.done(Stopping());
  if (thread_.joinable()) thread_.join();
}

std::vector<Reloader::Request> Reloader::AwaitRequests() {
  const absl::Duration retry = unsettled_ ? absl::InfiniteDuration() : chooser_.RetryAfter();
  std::optional<Clock::time_point> until;
  if (retry != absl::InfiniteDuration()) until = Clock::now() + absl::ToChronoNanoseconds(retry);
  if (unsettled_ && !unsettled_->requests.empty())
    until = std::ranges::min(unsettled_->requests, {}, &Request::answer_by).answer_by;
  const MutexLock lock(mutex_);
  while (waiting_.empty() && outcomes_.empty() && !stopping_) {
    if (!until) {
      woken_.wait(mutex_);
    } else if (woken_.wait_until(mutex_, *until) == std::cv_status::timeout) {
      break;
    }
  }
  return std::exchange(waiting_, {});
}

void Reloader::Run() {
  while (!stopping_) {
    std::vector<Request> requests = AwaitRequests();
    if (requests.empty()) {
      if (!unsettled_ && !stopping_) ProbeAgain();
      Answer(/*hurry=*/false);
      continue;
    }
    Answer(/*hurry=*/true);
    hooks_.on_reloading(true);
    absl::StatusOr<Unsettled> applied = ReadAndApply();
    hooks_.on_reloading(false);
    if (applied.ok()) {
      Answer(/*hurry=*/true);  // The earlier reload may have settled in the meantime.
      // The new keys stay even if the reload is undone.
      latest_.settings.keys_file = applied->setup.settings.keys_file;
      applied->requests = std::move(requests);
      unsettled_ = *std::move(applied);
      continue;
    }
    spdlog::error("the reload was refused, and the old settings stay: {}",
                  applied.status().message());
    for (const Request& request : requests)
      request.done(stopping_ || Is(applied.status(), Reason::kShuttingDown)
                       ? Stopping()
                       : Failure(Reason::kBadSettings, applied.status().message()));
  }
  Answer(/*hurry=*/true);
}

void Reloader::Answer(bool hurry) {
  if (!unsettled_) return;
  Unsettled& reload = *unsettled_;
  std::optional<absl::Status> outcome;
  {
    const MutexLock lock(mutex_);
    if (const auto entry = outcomes_.extract(reload.id)) outcome = entry.mapped();
  }
  if (outcome && outcome->ok()) {
    spdlog::info("reloaded");
    latest_ = std::move(reload.setup);
  } else if (outcome) {
    spdlog::error("the reload failed: {}", outcome->message());
  }
  reload.response.set_pending(!outcome);
  std::erase_if(reload.requests, [&](const Request& request) {
    if (!outcome && !hurry && Clock::now() < request.answer_by) return false;
    request.done(outcome && !outcome->ok() ? absl::StatusOr<v1::ReloadResponse>(*outcome)
                                           : reload.response);
    return true;
  });
  if (outcome) unsettled_.reset();
}

absl::StatusOr<Reloader::Unsettled> Reloader::ReadAndApply() {
  ASSIGN_OR_RETURN(Setup read, hooks_.read());
  ASSIGN_OR_RETURN(const std::vector<std::string> kept,
                   KeepWhatNeedsRestart(latest_.settings, read.settings));
  Setup next = read;
  const auto deadline = std::chrono::steady_clock::now() + kRepeatedProbeTime;
  chooser_.Choose(
      next.settings, [this] { return stopping_.load(); },
      [&] { return std::chrono::steady_clock::now() > deadline; });
  FitToMachine(next.settings);
  Unsettled reload{++reloads_, std::move(read)};
  const auto settled = [this, id = reload.id](const absl::Status& outcome) {
    const MutexLock lock(mutex_);
    outcomes_[id] = outcome;
    woken_.notify_one();
  };
  RETURN_IF_ERROR(hooks_.apply(next, [this] { return stopping_.load(); }, settled));
  reload.response.mutable_needs_restart()->Assign(kept.begin(), kept.end());
  if (!kept.empty())
    spdlog::warn("these change only with a restart: {}", absl::StrJoin(kept, ", "));
  return reload;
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
  FitToMachine(next.settings);
  hooks_.move_models(next.settings);
}

}  // namespace drover
