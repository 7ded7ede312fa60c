// Rendering, bridging, tokenizing and detokenizing, which do not run the model.
#include "absl/strings/str_join.h"
#include "daemon/service/inference.h"
#include "daemon/service/plan.h"
#include "daemon/service/prompt_flow.h"
#include "lib/errors/macros.h"
#include "lib/text/utf8.h"

namespace drover {
namespace {

class RenderFlow final : public WholeFlow<v1::RenderResponse, PromptFlow> {
 public:
  RenderFlow(const ServiceContext& service, GenerateRequest request, bool want_pieces,
             Done<v1::RenderResponse> done)
      : WholeFlow(std::move(done), service, std::move(request), Work::kTokenize, want_pieces) {}

 private:
  void OnPrompt(wire::TokenIds prompt, Prepared prepared) override {
    v1::RenderResponse response;
    response.set_request_id(head().id);
    response.set_prompt(ToValidUtf8(
        request_.chat.has_previous() ? absl::StrJoin(prompt.pieces(), "") : prepared.prompt.text));
    const std::vector<int32_t> ids = IdsForClient(prompt.ids(), description());
    response.mutable_ids()->Assign(ids.begin(), ids.end());
    response.mutable_pieces()->Swap(prompt.mutable_pieces());
    if (!request_.raw) *response.mutable_reply_format() = format().reply_format();
    Succeed(std::move(response));
  }
};

class DetokenizeFlow final : public WholeFlow<std::string> {
 public:
  DetokenizeFlow(const ServiceContext& service, RequestHead head, std::vector<int32_t> ids,
                 bool skip_special, Done<std::string> done)
      : WholeFlow(std::move(done), service, std::move(head), Work::kTokenize),
        ids_(std::move(ids)),
        skip_special_(skip_special) {}

 private:
  absl::StatusOr<wire::Command> Prepare() override {
    RETURN_IF_ERROR(CheckTokenIds(ids_, head().names->ids_field, description()));
    wire::Command command;
    command.mutable_detokenize()->mutable_ids()->Assign(ids_.begin(), ids_.end());
    command.mutable_detokenize()->set_skip_special(skip_special_);
    return command;
  }

  std::string_view TextField() const override { return head().names->ids_field; }
  void OnResult(const wire::Report& report) override { Succeed(ToValidUtf8(report.detokenized())); }

  std::vector<int32_t> ids_;
  bool skip_special_;
};

}  // namespace

CancelHandle Render(const ServiceContext& service, GenerateRequest request, bool want_pieces,
                    Done<v1::RenderResponse> done) {
  const absl::Status checked = CheckRequest(request);
  return std::make_shared<RenderFlow>(service, std::move(request), want_pieces, std::move(done))
      ->Start(checked);
}

CancelHandle Bridge(const ServiceContext& service, GenerateRequest request,
                    Done<v1::BridgeResponse> done) {
  if (const std::optional<std::string> image = FirstImageName(request.chat, request.image_names)) {
    done(BadParam(*image,
                  "is an image, which token ids cannot hold; send it in a chat request instead"));
    return [] {};
  }
  const v1::PreviousTurn& turn = request.chat.previous();
  auto answer = [done = std::move(done),
                 given = turn.prompt_ids_size() +
                         turn.completion_ids_size()](absl::StatusOr<v1::RenderResponse> rendered) {
    if (!rendered.ok()) return done(rendered.status());
    v1::BridgeResponse response;
    response.set_request_id(rendered->request_id());
    response.mutable_ids()->Swap(rendered->mutable_ids());
    response.set_added_from(given);
    done(std::move(response));
  };
  request.chat.mutable_previous();  // Makes a missing `previous` fail validation like an empty one.
  return Render(service, std::move(request), /*want_pieces=*/false, std::move(answer));
}

CancelHandle Detokenize(const ServiceContext& service, RequestHead head, std::vector<int32_t> ids,
                        bool skip_special, Done<std::string> done) {
  return std::make_shared<DetokenizeFlow>(service, std::move(head), std::move(ids), skip_special,
                                          std::move(done))
      ->Start(absl::OkStatus());
}

}  // namespace drover
