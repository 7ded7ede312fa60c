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

class RenderFlow final : public TextFlow<v1::RenderResponse> {
 public:
  RenderFlow(const Runtime& runtime, GenerateRequest request, bool want_pieces,
             Done<v1::RenderResponse> done)
      : TextFlow(runtime, request.head, std::move(done)),
        request_(std::move(request)),
        want_pieces_(want_pieces) {}

 private:
  absl::StatusOr<wire::Command> Prepare(const wire::ModelDescription& /*model*/,
                                        const ChatFormat& format) override {
    ASSIGN_OR_RETURN(wire::Command command, TokenizeCommand(request_, format, prepared_));
    command.mutable_tokenize()->set_want_pieces(want_pieces_);
    return command;
  }

  void OnReport(const wire::Report& report) override {
    const std::vector<int32_t> ids = PromptIds(request_, report);
    v1::RenderResponse response;
    response.set_request_id(head().id);
    response.set_prompt(ToValidUtf8(prepared_.prompt.text));
    response.mutable_ids()->Assign(ids.begin(), ids.end());
    if (want_pieces_ && response.ids_size() > report.tokenized().ids_size()) {
      const auto& markers = description().markers();
      const auto bos = std::ranges::find(markers, ids[0], &wire::Marker::id);
      response.add_pieces(bos != markers.end() ? bos->text() : "");
    }
    response.mutable_pieces()->MergeFrom(report.tokenized().pieces());
    Succeed(std::move(response));
  }

  GenerateRequest request_;
  bool want_pieces_;
  Prepared prepared_;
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
                                        const ChatFormat& /*format*/) override {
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

CancelHandle Render(const Runtime& runtime, GenerateRequest request, bool want_pieces,
                    Done<v1::RenderResponse> done) {
  const absl::Status checked = CheckRequest(request);
  return std::make_shared<RenderFlow>(runtime, std::move(request), want_pieces, std::move(done))
      ->Start(checked);
}

CancelHandle Detokenize(const Runtime& runtime, RequestHead head, std::vector<int32_t> ids,
                        bool skip_special, Done<std::string> done) {
  return std::make_shared<DetokenizeFlow>(runtime, std::move(head), std::move(ids), skip_special,
                                          std::move(done))
      ->Start(absl::OkStatus());
}

}  // namespace drover
