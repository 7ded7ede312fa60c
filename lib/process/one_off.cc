#include "lib/process/one_off.h"

#include <csignal>

#include "lib/errors/failure.h"
#include "lib/process/run.h"
#include "lib/text/display.h"
#include "proto/frames.h"

namespace drover {
namespace {

bool IsResultOf(const wire::OneOffCommand& command, const wire::OneOffReport& report) {
  if (command.has_list_backends()) return report.has_backends();
  return command.has_inspect() ? report.has_footprint() : report.has_import_type();
}

}  // namespace

absl::StatusOr<wire::OneOffReport> RunOneOff(ChildSpec worker, const wire::OneOffCommand& command,
                                             std::string_view activity,
                                             const OneOffOptions& options) {
  worker.argv.emplace_back("once");
  worker.channel_fd = wire::kChannelFd;
  FrameDecoder decoder;
  wire::OneOffReport last;
  absl::StatusOr<bool> decoded = false;
  RunOptions run{.timeout = options.timeout, .cancelled = options.cancelled};
  AppendFrame(command, run.channel_input);
  run.on_channel = [&](std::string_view bytes) {
    if (!decoded.ok()) return;
    decoder.Feed(bytes);
    while ((decoded = decoder.Next(last)).value_or(false)) {
      if (last.has_progress() && options.on_progress)
        options.on_progress(last.progress().done_bytes(), last.progress().total_bytes());
    }
  };
  const absl::StatusOr<RunResult> result = RunToEnd(worker, run);
  if (!result.ok()) {
    return Failure(absl::IsCancelled(result.status()) ? Reason::kCancelled : Reason::kInternal,
                   result.status().message());
  }
  if (command.has_inspect() &&
      (result->status.signal == SIGABRT || result->status.signal == SIGFPE)) {
    return Failure(Reason::kModelInvalid, command.inspect(),
                   " is damaged (it crashes llama.cpp's parser); download it again");
  }
  if (!result->status.ok()) {
    return Failure(result->status.signal != 0 ? Reason::kModelInvalid : Reason::kInternal, activity,
                   " ended with ", result->status.ToString(), ": ",
                   Printable(result->last_error_line));
  }
  if (decoded.ok() && last.has_error()) {
    return Failure(last.error().disk() ? Reason::kStoreFailed : Reason::kModelInvalid,
                   Printable(last.error().message()));
  }
  if (decoded.ok() && IsResultOf(command, last)) return last;
  return Failure(Reason::kInternal, activity, " gave no result; install ", worker.argv[0],
                 " from the same release as this program");
}

}  // namespace drover
