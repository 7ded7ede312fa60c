#pragma once

#include <vector>
#include "daemon/service/continuation.h"
#include "daemon/service/flow.h"
#include "daemon/service/prepare.h"

namespace drover {

// A flow whose first step is to get a prompt's token ids: from chat messages, raw text, ids given
// by the client, or a previous turn's ids plus new messages (bridging).
class PromptFlow : public Flow {
 protected:
  PromptFlow(const ServiceContext& service, GenerateRequest request, Work work, bool want_pieces)
      : Flow(service, request.head, work),
        request_(std::move(request)),
        want_pieces_(want_pieces),
        must_fit_(work != Work::kTokenize) {
    images_.TakeFrom(request_.chat, request_.image_names);
    if (!request_.continuation.has_choices())
      *request_.continuation.mutable_choices() = MakeChoices();
  }

  // Called once the prompt is tokenized. `prompt` has each token's text if `want_pieces` was set.
  // Later reports go to OnLaterReport().
  virtual void OnPrompt(wire::TokenIds prompt, Prepared prepared) = 0;
  virtual void OnLaterReport(const wire::Report& /*report*/) {}

  // Called instead of tokenizing and OnPrompt() if the model's engine takes only text. Returns the
  // command that runs the request.
  virtual absl::StatusOr<wire::Command> PrepareWithoutIds() {
    return capabilities().Check(Work::kTokenize, head());
  }

  std::string_view TextField() const final { return request_.raw ? "prompt" : "messages"; }

  // The format for this request, which may be that of the model's template for tools.
  const ChatFormat& format() const {
    return UsesTools(request_.chat) ? chat_format().ForTools() : chat_format();
  }

  GenerateRequest request_;

 private:
  enum class Stage { kReadingPrevious, kTokenizing, kDone };

  absl::StatusOr<wire::Command> Prepare() final;
  void OnResult(const wire::Report& report) final;
  absl::StatusOr<wire::Command> TokenizeCommand(const PreviousText* previous);
  std::vector<int32_t> GivenIds() const;
  void AddSpecialIds(wire::TokenIds& prompt) const;

  bool want_pieces_;
  bool must_fit_;  // The prompt is for the model, so it must fit in the context.
  Stage stage_ = Stage::kTokenizing;
  Prepared prepared_;
};

}  // namespace drover
