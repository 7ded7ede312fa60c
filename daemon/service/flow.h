#pragma once

#include <atomic>
#include <chrono>
#include <memory>

#include "daemon/service/capabilities.h"
#include "daemon/service/context.h"

namespace drover {

// The base class for one request in flight. Every request takes the same steps: it is admitted,
// gets the model's description, has its images tokenized, prepares a command on a task thread, runs
// the command, and ends exactly once. Must be owned by a shared_ptr. After Start() it is used on
// the event loop's thread, except as RunPrepared() describes.
class Flow : public JobCaller, public std::enable_shared_from_this<Flow> {
 public:
  // `checked` is the result of validating the request. An error ends the flow at once, on the
  // calling thread.
  CancelHandle Start(const absl::Status& checked);

 protected:
  Flow(const ServiceContext& service, RequestHead head, Work work);

  // Builds the first command, on a task thread as with RunPrepared(). The model has already been
  // checked to support this kind of work.
  virtual absl::StatusOr<wire::Command> Prepare() = 0;
  // Gets the reports of the commands that the subclass has made.
  virtual void OnResult(const wire::Report& report) = 0;
  virtual void OnEnd(const absl::Status& status) = 0;
  // The request field to name if a worker finds the text too long.
  virtual std::string_view TextField() const = 0;

  void OnPlaced(const std::string& device, bool resumed) override;
  // This default suits a flow that keeps no output until its command has ended.
  bool DiscardOutput() override { return true; }
  void Run(wire::Command command);
  // Calls `prepare` on a task thread, and runs the command that it returns. Meanwhile the event
  // loop does not touch the request's state, so `prepare` needs no lock.
  void RunPrepared(std::function<absl::StatusOr<wire::Command>()> prepare);
  void End(const absl::Status& status);

  void LogPrompt(std::string_view text) const;
  void LogDone() const;

  const ModelSettings& model_settings() const { return *settings_; }
  const ServiceContext& service() const { return service_; }
  bool ended() const { return ended_; }
  Metrics& metrics() const { return service_.metrics; }
  Capabilities capabilities() const { return {model_settings(), *description_, format_.get()}; }
  const RequestHead& head() const { return head_; }
  const wire::ModelDescription& description() const { return *description_; }
  const ChatFormat& chat_format() const { return *format_; }
  absl::Duration Elapsed() const {
    return absl::FromChrono(std::chrono::steady_clock::now() - arrived_);
  }

  RequestImages images_;  // The subclass's constructor fills it.

 private:
  void Admit();
  absl::StatusOr<wire::Command> NextImageOrPrepare();
  void OnReport(const wire::Report& report) final;
  void OnDescribed(const ModelSettingsPtr& settings, const DescriptionPtr& description) final;
  void OnPreempted() final { metrics().OnPreemption(head_.model); }
  void OnFailed(const absl::Status& status) final;

  ServiceContext service_;
  RequestHead head_;
  Work work_;
  std::string cache_scope_;
  std::chrono::steady_clock::time_point arrived_ = std::chrono::steady_clock::now();
  Ticket ticket_ = 0;
  std::shared_ptr<const ModelSettings> settings_;
  DescriptionPtr description_;
  bool wants_slot_ = false;  // Whether the latest command takes a slot.
  bool had_slot_ = false;
  std::shared_ptr<const ChatFormat> format_;
  std::atomic<bool> ended_ = false;
};

// A flow that does not stream, and delivers one result at the end.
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
