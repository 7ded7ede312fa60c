#include "lib/process/run.h"

#include <poll.h>

#include <array>
#include <chrono>

#include "absl/time/clock.h"
#include "lib/errors/macros.h"
#include "lib/process/lines.h"

namespace drover {

absl::StatusOr<RunResult> RunToEnd(const ChildSpec& spec, const RunOptions& options) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Child> child, Child::Start(spec));
  const auto start = std::chrono::steady_clock::now();
  RunResult result;
  std::array<pollfd, 2> pipes = {{{child->out.get(), POLLIN, 0}, {child->err.get(), POLLIN, 0}}};
  std::array<LineSplitter, 2> lines;
  const std::array<std::function<void(std::string_view)>, 2> sinks = {
      [&](std::string_view line) {
        if (options.on_line) options.on_line(line);
      },
      [&](std::string_view line) { result.last_error_line = line; }};

  absl::Status outcome;
  while (true) {
    const std::optional<ExitStatus> status = child->Status();
    const bool closed = pipes[0].fd < 0 && pipes[1].fd < 0;
    const int ready = poll(pipes.data(), pipes.size(), status || closed ? 1 : 100);
    for (size_t i = 0; ready > 0 && i < pipes.size(); ++i) {
      if (pipes[i].revents == 0) continue;
      std::array<char, 4096> buffer;
      const ssize_t size = read(pipes[i].fd, buffer.data(), buffer.size());
      if (size > 0) {
        lines[i].Feed({buffer.data(), static_cast<size_t>(size)}, sinks[i]);
      } else {
        lines[i].Flush(sinks[i]);
        pipes[i].fd = -1;
      }
    }
    if (status && ready == 0) {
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
