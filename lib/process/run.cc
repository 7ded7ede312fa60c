#include "lib/process/run.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "absl/time/clock.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

// True if there was anything to read.
bool ReadChannel(Fd& channel, const RunOptions& options) {
  if (!channel.valid()) return false;
  std::array<char, 65536> buffer;
  const ssize_t size = recv(channel.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (size > 0) options.on_channel({buffer.data(), static_cast<size_t>(size)});
  if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) channel = Fd();
  return size > 0;
}

// Sends as much of `unsent` as the channel takes now.
void WriteChannel(const Fd& channel, std::string_view& unsent) {
  if (!channel.valid() || unsent.empty()) return;
  const ssize_t size =
      send(channel.get(), unsent.data(), unsent.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  if (size >= 0) unsent.remove_prefix(size);
  if (size < 0 && errno != EAGAIN && errno != EINTR) unsent = {};
}

}  // namespace

absl::StatusOr<RunResult> RunToEnd(const ChildSpec& spec, const RunOptions& options) {
  using enum OutputPump::Stream;
  ASSIGN_OR_RETURN(const std::unique_ptr<Child> child, Child::Start(spec));
  std::string_view unsent = options.channel_input;
  const auto start = std::chrono::steady_clock::now();
  RunResult result;
  absl::Status outcome;
  while (true) {
    WriteChannel(child->channel, unsent);
    const int16_t channel_events = unsent.empty() ? POLLIN : POLLIN | POLLOUT;
    std::array<pollfd, 4> fds = {{{child->output.fd(kStdout), POLLIN, 0},
                                  {child->output.fd(kStderr), POLLIN, 0},
                                  {child->channel.get(), channel_events, 0},
                                  {child->exited.get(), POLLIN, 0}}};
    poll(fds.data(), fds.size(), 100);
    // Check for exit before reading, so that output written just before the exit is not missed.
    const std::optional<ExitStatus> status = child->Status();
    const OutputPump::Chunk out = child->output.Read(kStdout, status.has_value());
    const OutputPump::Chunk err = child->output.Read(kStderr, status.has_value());
    if (options.on_line) std::ranges::for_each(out.lines, options.on_line);
    if (!err.lines.empty()) result.last_error_line = err.lines.back();
    if (!ReadChannel(child->channel, options) && status && out.bytes.empty() && err.bytes.empty()) {
      result.status = *status;
      break;
    }
    if (options.cancelled && options.cancelled()) {
      outcome = absl::CancelledError("cancelled");
      break;
    }
    if (absl::FromChrono(std::chrono::steady_clock::now() - start) > options.timeout) {
      outcome = absl::DeadlineExceededError(
          absl::StrCat(spec.argv[0], " took more than ", absl::FormatDuration(options.timeout)));
      break;
    }
  }
  for (int tries = 0; tries < 1000 && !child->KillAndReap(); ++tries) {
    absl::SleepFor(absl::Milliseconds(5));
  }
  RETURN_IF_ERROR(outcome);
  return result;
}

}  // namespace drover
