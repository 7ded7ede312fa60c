#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cli/output.h"
#include "client/cli/workers.h"
#include "lib/text/display.h"

namespace drover::cli {
namespace {

struct Sample {
  v1::ListWorkersResponse list;
  std::chrono::steady_clock::time_point time = std::chrono::steady_clock::now();
};

std::string RateTable(const Sample& now, const Sample& before) {
  const double seconds = std::chrono::duration<double>(now.time - before.time).count();
  TableRows rows = {
      {"DEVICE", "STATE", "RESTARTS", "RUNNING", "QUEUED", "PREFILL/S", "DECODE/S", "MEMORY"}};
  for (const v1::Worker& worker : now.list.workers()) {
    const auto old = std::ranges::find(before.list.workers(), worker.device(), &v1::Worker::device);
    // A counter falls if the daemon has restarted.
    const auto rate = [&](uint64_t (v1::Worker::*count)() const) -> std::string {
      if (old == before.list.workers().end() || (worker.*count)() < ((*old).*count)()) return "-";
      return absl::StrFormat("%.1f",
                             static_cast<double>((worker.*count)() - ((*old).*count)()) / seconds);
    };
    rows.push_back({worker.device(), StateWord(worker.state()), absl::StrCat(worker.restarts()),
                    absl::StrCat(worker.running_requests()), absl::StrCat(worker.queued_requests()),
                    rate(&v1::Worker::prefilled_tokens), rate(&v1::Worker::generated_tokens),
                    worker.pid() != 0 ? FormatBytes(worker.memory_bytes()) : "-"});
  }
  return Table(rows);
}

std::string Screen(const absl::Status& status, const Sample& now, const Sample& before) {
  const std::string start =
      absl::StrCat(isatty(STDOUT_FILENO) != 0 ? "\x1b[H\x1b[J" : "\n",
                   absl::FormatTime("%H:%M:%S  ", absl::Now(), absl::LocalTimeZone()));
  if (!status.ok()) return absl::StrCat(start, Printable(status.message()), "\n");
  return absl::StrCat(start, "droverd ", now.list.version(),
                      now.list.healthy() ? "  healthy" : "  NOT HEALTHY", "\n\n",
                      RateTable(now, before), WorkerNotes(now.list));
}

}  // namespace

ExitCode Top(const Client& client, absl::Duration interval, bool json) {
  Sample before;
  for (bool first = true; std::cout; first = false) {
    const auto list = client.ListWorkers({}, QuickCall());
    if (!list.ok() && (first || json)) return Report(list.status());
    const Sample now{list.value_or(v1::ListWorkersResponse())};
    std::cout << (json ? ToJson(now.list, /*one_line=*/true) : Screen(list.status(), now, before))
              << std::flush;
    before = now;
    absl::SleepFor(interval);
  }
  return kFailed;
}

}  // namespace drover::cli
