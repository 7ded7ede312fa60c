#include "client/cli/workers.h"

#include <algorithm>
#include <iostream>

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "lib/text/display.h"
#include "lib/text/utf8.h"

namespace drover::cli {
namespace {

std::string WorkerTable(const v1::ListWorkersResponse& list) {
  TableRows rows = {
      {"DEVICE", "STATE", "PID", "UPTIME", "RESTARTS", "RUNNING", "QUEUED", "MEMORY"}};
  for (const v1::Worker& worker : list.workers()) {
    const auto if_alive = [&](const std::string& cell) { return worker.pid() != 0 ? cell : "-"; };
    rows.push_back(
        {worker.device(), StateWord(worker.state()), if_alive(absl::StrCat(worker.pid())),
         if_alive(HumanDuration(SpanOf(worker.uptime()))), absl::StrCat(worker.restarts()),
         absl::StrCat(worker.running_requests()), absl::StrCat(worker.queued_requests()),
         if_alive(FormatBytes(worker.memory_bytes()))});
  }
  return Table(rows) + WorkerNotes(list);
}

template <typename Request, typename Method>
absl::StatusOr<v1::Worker> SendOrder(const Client& client, Method method, Request request,
                                     const std::string& device) {
  request.set_device(ToValidUtf8(device));
  const auto response = (client.*method)(request, QuickCall());
  if (!response.ok()) return response.status();
  return response->worker();
}

// The daemon has a timeout for each of these states, so waiting for them to pass always ends.
bool InTransition(v1::WorkerState state) {
  return state == v1::WORKER_STATE_DRAINING || state == v1::WORKER_STATE_STOPPING ||
         state == v1::WORKER_STATE_STARTING;
}

}  // namespace

std::string StateWord(v1::WorkerState state) {
  return EnumWord(v1::WorkerState_Name(state), "WORKER_STATE_");
}

std::string WorkerNotes(const v1::ListWorkersResponse& list) {
  std::string notes;
  for (const v1::Worker& worker : list.workers()) {
    const auto add = [&](const auto&... parts) {
      absl::StrAppend(&notes, worker.device(), ": ", parts..., "\n");
    };
    for (const v1::WorkerModel& model : worker.models()) {
      add(model.name(), ": ",
          !model.error().empty() ? model.error()
          : model.ready()        ? "loaded"
                                 : "not loaded");
    }
    if (!worker.kernels().empty()) add("kernels: ", worker.kernels());
    if (!worker.last_exit().empty()) add("last exit: ", worker.last_exit());
    if (worker.has_next_start()) add("next start in ", HumanDuration(SpanOf(worker.next_start())));
  }
  return notes;
}

ExitCode Status(const Client& client, bool json) {
  const auto list = client.ListWorkers({}, QuickCall());
  if (!list.ok()) return Report(list.status());
  std::cout << (json ? ToJson(*list) : WorkerTable(*list));
  return list->healthy() ? kOk : kFailed;
}

ExitCode Events(const Client& client, uint32_t recent, bool json) {
  v1::WatchEventsRequest request;
  request.set_recent(recent);
  const absl::Status status =
      client.WatchEvents(request, [&](const v1::WatchEventsResponse& response) {
        const v1::Event& event = response.event();
        const std::string& subject =
            event.request_id().empty() ? event.model() : event.request_id();
        std::cout << (json ? ToJson(event, /*one_line=*/true)
                           : absl::StrCat(LocalTime(event.time()), "  ", event.device(), "  ",
                                          EnumWord(v1::EventKind_Name(event.kind()), "EVENT_KIND_"),
                                          "  ", subject, subject.empty() ? "" : ": ",
                                          event.message(), "\n"));
        return static_cast<bool>(std::cout << std::flush);
      });
  return status.ok() ? kOk : Report(status);
}

ExitCode Crashes(const Client& client, const std::string& device, bool json) {
  v1::ListCrashesRequest request;
  request.set_device(ToValidUtf8(device));
  const auto list = client.ListCrashes(request, QuickCall());
  if (!list.ok()) return Report(list.status());
  if (json) {
    std::cout << ToJson(*list);
    return kOk;
  }
  if (!list->last_daemon_exit().empty())
    std::cout << "Before this run, " << list->last_daemon_exit() << ".\n";
  if (list->crashes().empty()) std::cout << "No crashes of workers.\n";
  for (const v1::Crash& crash : list->crashes()) {
    std::cout << LocalTime(crash.time()) << "  " << crash.device() << "  pid " << crash.pid()
              << "  "
              << (crash.has_signal()      ? absl::StrCat("signal ", crash.signal())
                  : crash.has_exit_code() ? absl::StrCat("exit code ", crash.exit_code())
                                          : "no exit status")
              << "\n  " << crash.cause() << '\n';
    if (!crash.pinned_on().empty()) std::cout << "  blamed on: " << crash.pinned_on() << '\n';
    if (!crash.request_ids().empty())
      std::cout << "  requests: " << absl::StrJoin(crash.request_ids(), ", ") << '\n';
    for (const std::string& line : crash.stderr_tail()) std::cout << "  | " << line << '\n';
  }
  return kOk;
}

ExitCode ControlWorker(const Client& client, const std::string& device, WorkerAction order,
                       bool wait) {
  v1::RestartWorkerRequest restart;
  restart.set_now(order == WorkerAction::kRestartNow);
  absl::StatusOr<v1::Worker> worker =
      order == WorkerAction::kDrain
          ? SendOrder(client, &Client::DrainWorker, v1::DrainWorkerRequest(), device)
      : order == WorkerAction::kEnable
          ? SendOrder(client, &Client::EnableWorker, v1::EnableWorkerRequest(), device)
          : SendOrder(client, &Client::RestartWorker, restart, device);
  if (!worker.ok()) return Report(worker.status());
  while (wait && InTransition(worker->state())) {
    absl::SleepFor(absl::Milliseconds(100));
    const auto list = client.ListWorkers({}, QuickCall());
    if (!list.ok()) return Report(list.status());
    const auto found = std::ranges::find(list->workers(), worker->device(), &v1::Worker::device);
    if (found == list->workers().end()) return Report(absl::NotFoundError("the device is gone"));
    worker = *found;
  }
  std::cout << worker->device() << ": " << StateWord(worker->state()) << '\n';
  const v1::WorkerState wanted =
      order == WorkerAction::kDrain ? v1::WORKER_STATE_DISABLED : v1::WORKER_STATE_READY;
  return !wait || worker->state() == wanted ? kOk : kFailed;
}

}  // namespace drover::cli
