#pragma once

#include <vector>
#include "daemon/service/flow.h"
#include "daemon/service/prepare.h"

namespace drover {

// A flow that starts by getting a prompt's ids: from messages, a text, given ids, or a bridge.
class PromptFlow : public Flow {
 protected:
  PromptFlow(const ServiceContext& service, GenerateRequest request, Work work, bool want_pieces)
      : Flow(service, request.head, work),
        request_(std::move(request)),
        want_pieces_(want_pieces) {}

  // `prompt` has pieces if they were wanted. Later reports go to OnLaterReport().
  virtual void OnPrompt(wire::TokenIds prompt, Prepared prepared) = 0;
  virtual void OnLaterReport(const wire::Report& /*report*/) {}

  // For a model without token ids, in place of all that: the command that runs it.
  virtual absl::StatusOr<wire::Command> PrepareWithoutIds() {
    return capabilities().Check(Work::kTokenize, head());
  }

  GenerateRequest request_;

 private:
  enum class Stage { kReadingPrevious, kTokenizing, kDone };

  absl::StatusOr<wire::Command> Prepare() final;
  void OnReport(const wire::Report& report) final;
  absl::StatusOr<wire::Command> TokenizeCommand(const PreviousText* previous);
  std::vector<int32_t> GivenIds() const;
  void AddSpecialIds(wire::TokenIds& prompt) const;

  bool want_pieces_;
  Stage stage_ = Stage::kTokenizing;
  Prepared prepared_;
};

}  // namespace drover
