#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "daemon/frontend/dialects.h"
#include "daemon/frontend/http/router.h"

namespace drover::test {

// The real router, service, pool and supervisor on one thread, with a simulated clock and a mock
// worker. The mock has a token for each byte, and its replies are three tokens long.
class InProcessDaemon final : private Host, private TimedExecutor {
 public:
  // A model's name says what it is: "chat", "embed", "rerank", "labels", or "text" for an engine
  // that has no token ids. `dialect` is served beside the real ones.
  explicit InProcessDaemon(const std::vector<std::string>& models,
                           const Dialect* dialect = nullptr);

  // Runs until the response is complete, and aborts if it never is. A stream's body is all of its
  // bytes.
  HttpResponse Send(const std::string& method, const std::string& path,
                    const std::string& body = "");

  // May change each report on its way to the daemon.
  std::function<void(wire::Report&)> tamper = [](wire::Report&) {};

 private:
  class MockWorker;

  void Post(std::function<void()> task) override { tasks_.push_back(std::move(task)); }
  // No reply here is silent for long.
  void PostAfter(std::chrono::nanoseconds /*delay*/, std::function<void()> /*task*/) override {}
  absl::Time Now() const override { return now_; }
  absl::Time WallTime() const override { return now_; }
  double Random() override { return 0; }
  absl::StatusOr<std::unique_ptr<HostProcess>> StartWorker(const DeviceSettings& device,
                                                           ProcessListener& listener) override;
  absl::StatusOr<std::unique_ptr<HostProcess>> StartReset(const DeviceSettings& /*device*/,
                                                          ProcessListener& /*listener*/) override {
    return absl::UnimplementedError("there is no reset command");
  }

  absl::Time now_ = absl::UnixEpoch();
  std::deque<std::function<void()>> tasks_;
  const Settings settings_;
  SharedSettings shared_{settings_};
  FormatCache formats_;
  Metrics metrics_{[] { return 0; }};
  EventLog events_;
  Pool pool_;
  ServiceContext service_{*this, *this, pool_, shared_, formats_, metrics_, events_};
  ApiKeyAuth auth_;
  Background background_{service_, *this, events_, nullptr};  // It has no journal.
  Dialects dialects_{background_};
  Router router_;
};

}  // namespace drover::test
