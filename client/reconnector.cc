#include "reconnector.h"

#include <algorithm>
#include <random>

#include "absl/strings/match.h"
#include "absl/time/clock.h"

namespace drover {
namespace {

// How often a wait looks at its canceller.
constexpr absl::Duration kPollTime = absl::Milliseconds(20);
constexpr absl::Duration kLongTry = absl::Seconds(10);
// The request itself may be what ends the daemon.
constexpr int kMaxLongTries = 3;

bool LostItsDaemon(const absl::Status& error) {
  if (const std::string reason = DetailsOf(error).reason; !reason.empty())
    return reason == "SHUTTING_DOWN";
  // A proxy whose backend has died resets the stream.
  return absl::IsUnavailable(error) || absl::IsCancelled(error) ||
         absl::StrContains(error.message(), "RST_STREAM") ||
         absl::StrContains(error.message(), "Stream removed");
}

}  // namespace

Client::Reconnector::Reconnector(const Client& client, const CallOptions& options)
    : client_(client), options_(options) {
  if (options.reconnect_timeout <= absl::ZeroDuration()) return;
  reached_ = AwaitConnection(options.timeout, /*keep_trying=*/false);
}

bool Client::Reconnector::AwaitConnection(absl::Duration until, bool keep_trying) const {
  for (bool began = false; !IsCancelled() && Elapsed() < until;) {
    const grpc_connectivity_state state = client_.channel_->GetState(/*try_to_connect=*/true);
    if (state == GRPC_CHANNEL_READY) return true;
    // A connection that was made and closed again leaves the channel idle.
    const bool failed = state == GRPC_CHANNEL_IDLE ? began : state != GRPC_CHANNEL_CONNECTING;
    if (failed && !keep_trying) return false;
    began = began || state == GRPC_CHANNEL_CONNECTING;
    client_.channel_->WaitForStateChange(
        state, std::chrono::system_clock::now() + absl::ToChronoMicroseconds(kPollTime));
  }
  return false;
}

absl::Duration Client::Reconnector::Elapsed() const {
  return absl::FromChrono(std::chrono::steady_clock::now() - start_);
}

bool Client::Reconnector::IsCancelled() const {
  if (options_.canceller == nullptr) return false;
  const std::scoped_lock lock(options_.canceller->mutex_);
  return options_.canceller->cancelled_;
}

CallOptions Client::Reconnector::TryOptions() const {
  CallOptions options = options_;
  options.timeout -= Elapsed();
  return options;
}

bool Client::Reconnector::AwaitRetry(const absl::Status& error) {
  const ErrorDetails details = DetailsOf(error);
  reached_ = reached_ || !details.reason.empty();
  // A daemon that has just started may not be able to serve yet.
  const bool transient = LostItsDaemon(error) || (give_up_at_ && details.retryable);
  if (!transient || !reached_ || IsCancelled() ||
      options_.reconnect_timeout <= absl::ZeroDuration())
    return false;
  // A try that ran for long without a message, as in a prefill, had found a working daemon.
  if (give_up_at_ && Elapsed() - try_began_ > kLongTry && ++long_tries_ <= kMaxLongTries)
    give_up_at_.reset();
  if (!give_up_at_) {
    give_up_at_ = Elapsed() + options_.reconnect_timeout;
    pause_ = kPollTime;
    if (options_.on_reconnect) options_.on_reconnect(error);
  }
  if (Elapsed() >= *give_up_at_) return false;
  // With jitter, so that a daemon's clients do not all come back at once.
  std::random_device random;
  const absl::Duration pause = pause_ * std::uniform_real_distribution(0.5, 1.0)(random);
  pause_ = std::min(2 * pause_, absl::Seconds(1));
  const absl::Duration end = std::min(*give_up_at_, options_.timeout);
  const absl::Duration until = std::min(Elapsed() + pause, end);
  while (Elapsed() < until && !IsCancelled())
    absl::SleepFor(std::min(kPollTime, until - Elapsed()));
  const bool connected = AwaitConnection(end, /*keep_trying=*/true);
  try_began_ = Elapsed();
  // After a cancel or the call's timeout, the next try ends with the right error.
  return connected || IsCancelled() || Elapsed() >= options_.timeout;
}

}  // namespace drover
