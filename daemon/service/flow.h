#pragma once

#include <atomic>
#include <chrono>
#include <memory>

#include "daemon/service/capabilities.h"
#include "daemon/service/context.h"

namespace drover {

// The course that every request takes: admission, the model's description, preparing a command off
// the loop, running it, and exactly one end. After Start() it lives on the loop's thread.
class Flow : public JobCaller, public std::enable_shared_from_this<Flow> {
 public:
  // `checked` is the result of checking the request. A failure ends it at once.
  CancelHandle Start(const absl::Status& checked);

 protected:
  Flow(const ServiceContext& service, RequestHead head, Work work);

  // The first command, made as by RunPrepared(). The model is known to be able to do the work.
  virtual absl::StatusOr<wire::Command> Prepare() = 0;
  virtual void OnEnd(const absl::Status& status) = 0;

  void OnPlaced(const std::string& device, bool resumed) override;
  // Right for a flow that keeps nothing until its command has ended.
  bool DiscardOutput() override { return true; }
  void Run(wire::Command command);
  // Calls `prepare` on a task thread, while the loop leaves the request's own state alone.
  void RunPrepared(std::function<absl::StatusOr<wire::Command>()> prepare);
  void End(const absl::Status& status);

  void LogPrompt(std::string_view text) const;
  void LogDone() const;

  const ModelSettings& model_settings() const { return *settings_; }
  Metrics& metrics() const { return service_.metrics; }
  Capabilities capabilities() const { return {model_settings(), *description_, format_.get()}; }
  const RequestHead& head() const { return head_; }
  const wire::ModelDescription& description() const { return *description_; }
  const ChatFormat& chat_format() const { return *format_; }
  absl::Duration Elapsed() const {
    return absl::FromChrono(std::chrono::steady_clock::now() - arrived_);
  }

 private:
  void Admit();
  void OnDescribed(const ModelSettingsPtr& settings, const DescriptionPtr& description) final;
  void OnFailed(const absl::Status& status) final { End(status); }

  ServiceContext service_;
  RequestHead head_;
  Work work_;
  std::chrono::steady_clock::time_point arrived_ = std::chrono::steady_clock::now();
  Ticket ticket_ = 0;
  std::shared_ptr<const ModelSettings> settings_;
  DescriptionPtr description_;
  bool wants_slot_ = false;  // The command that was last run does.
  bool had_slot_ = false;
  std::shared_ptr<const ChatFormat> format_;
  std::atomic<bool> ended_ = false;
};

// A flow whose result comes in one piece.
template <typename Result, typename Base = Flow>
class WholeFlow : public Base {
 protected:
  template <typename... Arguments>
  explicit WholeFlow(Done<Result> done, Arguments&&... arguments)
      : Base(std::forward<Arguments>(arguments)...), done_(std::move(done)) {}

  void Succeed(Result result) {
    result_ = std::move(result);
    this->End(absl::OkStatus());
  }

 private:
  void OnEnd(const absl::Status& status) final {
    if (!status.ok()) return done_(status);
    this->LogDone();
    done_(std::move(result_));
  }

  Done<Result> done_;
  Result result_;
};

}  // namespace drover
