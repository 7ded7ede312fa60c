#pragma once

#include <atomic>
#include <chrono>
#include <memory>

#include "daemon/host/event_loop.h"
#include "daemon/host/task_pool.h"
#include "daemon/pool/pool.h"
#include "daemon/service/catalog.h"
#include "daemon/service/prepare.h"

namespace drover {

// What requests run on. All of it outlives them.
struct Runtime {
  const Settings& settings;
  EventLoop& loop;
  Pool& pool;
  TaskPool& tasks;
  Catalog& catalog;
};

// The course that every request takes: admission, the model's description, preparing a command off
// the loop, running it, and exactly one end. After Start() it lives on the loop's thread.
class Flow : public Pool::Caller, public std::enable_shared_from_this<Flow> {
 public:
  // `checked` is the result of checking the request. A failure ends it at once.
  CancelHandle Start(const absl::Status& checked);

 protected:
  Flow(const Runtime& runtime, RequestHead head, bool generates);

  // On a task thread, while the loop leaves the request's own state alone: the first command.
  virtual absl::StatusOr<wire::Command> Prepare(const wire::ModelDescription& model,
                                                const ChatFormat& format) = 0;
  // Forgets all results so far, unless the client has seen some.
  virtual bool StartOver() { return true; }
  virtual void OnEnd(const absl::Status& status) = 0;

  void OnPlaced(const std::string& /*device*/, bool /*resumed*/) override {}
  void Run(wire::Command command);
  void End(const absl::Status& status);

  // Fills `prepared`, and returns the command that tokenizes its prompt.
  absl::StatusOr<wire::Command> TokenizeCommand(const GenerateRequest& request,
                                                const ChatFormat& format, Prepared& prepared) const;
  std::vector<int32_t> PromptIds(const GenerateRequest& request,
                                 const wire::Report& tokenized) const;

  const RequestHead& head() const { return head_; }
  const wire::ModelDescription& description() const { return *description_; }
  const ChatFormat& chat_format() const { return *format_; }
  absl::Duration Elapsed() const {
    return absl::FromChrono(std::chrono::steady_clock::now() - arrived_);
  }

 private:
  void Admit();
  void OnDescribed(const DescriptionPtr& model) final;
  void OnFailed(const absl::Status& status) final;

  Runtime runtime_;
  RequestHead head_;
  bool generates_;
  std::chrono::steady_clock::time_point arrived_ = std::chrono::steady_clock::now();
  Ticket ticket_ = 0;
  DescriptionPtr description_;
  std::shared_ptr<const ChatFormat> format_;
  int fresh_starts_ = 0;
  std::atomic<bool> ended_ = false;
};

}  // namespace drover
