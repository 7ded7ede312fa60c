// Tokenizing and detokenizing: one call to a worker each.
#include <spdlog/spdlog.h>

#include "daemon/service/inference.h"
#include "daemon/service/plan.h"
#include "status/macros.h"
#include "text/utf8.h"

namespace drover {
namespace {

template <typename Result>
class TextFlow : public Flow {
 protected:
  TextFlow(const Runtime& runtime, RequestHead head, Done<Result> done)
      : Flow(runtime, std::move(head), /*generates=*/false), done_(std::move(done)) {}

  void Succeed(Result result) {
    result_ = std::move(result);
    End(absl::OkStatus());
  }

 private:
  void OnEnd(const absl::Status& status) override {
    if (!status.ok()) return done_(status);
    spdlog::info("request {} done: model={}", head().id, head().model);
    done_(std::move(result_));
  }

  Done<Result> done_;
  Result result_;
};

class TokenizeFlow final : public TextFlow<std::vector<int32_t>> {
 public:
  TokenizeFlow(const Runtime& runtime, RequestHead head, Prompt prompt,
               Done<std::vector<int32_t>> done)
      : TextFlow(runtime, std::move(head), std::move(done)), prompt_(std::move(prompt)) {}

 private:
  absl::StatusOr<wire::Command> Prepare(const wire::ModelDescription& /*model*/,
                                        const ChatFormat& format) const override {
    return TokenizeCommand(prompt_, format);
  }
  void OnReport(const wire::Report& report) override { Succeed(PromptIds(prompt_, report)); }

  Prompt prompt_;
};

class DetokenizeFlow final : public TextFlow<std::string> {
 public:
  DetokenizeFlow(const Runtime& runtime, RequestHead head, std::vector<int32_t> ids,
                 bool skip_special, Done<std::string> done)
      : TextFlow(runtime, std::move(head), std::move(done)),
        ids_(std::move(ids)),
        skip_special_(skip_special) {}

 private:
  absl::StatusOr<wire::Command> Prepare(const wire::ModelDescription& model,
                                        const ChatFormat& /*format*/) const override {
    for (const int32_t id : ids_) RETURN_IF_ERROR(CheckTokenId(id, "a token id", model));
    wire::Command command;
    command.mutable_detokenize()->mutable_ids()->Assign(ids_.begin(), ids_.end());
    command.mutable_detokenize()->set_skip_special(skip_special_);
    return command;
  }
  void OnReport(const wire::Report& report) override { Succeed(ToValidUtf8(report.detokenized())); }

  std::vector<int32_t> ids_;
  bool skip_special_;
};

}  // namespace

CancelHandle Tokenize(const Runtime& runtime, RequestHead head, Prompt prompt,
                      Done<std::vector<int32_t>> done) {
  const absl::Status checked = CheckPrompt(prompt);
  return std::make_shared<TokenizeFlow>(runtime, std::move(head), std::move(prompt),
                                        std::move(done))
      ->Start(checked);
}

CancelHandle Detokenize(const Runtime& runtime, RequestHead head, std::vector<int32_t> ids,
                        bool skip_special, Done<std::string> done) {
  return std::make_shared<DetokenizeFlow>(runtime, std::move(head), std::move(ids), skip_special,
                                          std::move(done))
      ->Start(absl::OkStatus());
}

}  // namespace drover
