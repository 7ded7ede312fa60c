#include "daemon/service/prompt_flow.h"

#include <algorithm>
#include "absl/time/clock.h"
#include "daemon/service/model_defaults.h"
#include "daemon/service/plan.h"
#include "lib/errors/macros.h"
#include "lib/text/utf8.h"

namespace drover {
namespace {

// How many of the previous prompt's last tokens are detokenized, to see whether it ends by opening
// a reasoning block.
constexpr int kTailIds = 32;

PreviousText PreviousTextOf(const v1::PreviousTurn& turn, const wire::TokenIds& read,
                            const ChatFormat& format) {
  PreviousText text;
  if (const int32_t last = *turn.completion_ids().rbegin(); format.IsEnd(last)) text.end_id = last;
  const int tail = read.pieces_size() - turn.completion_ids_size();
  for (int i = 0; i < read.pieces_size() - (text.end_id ? 1 : 0); ++i)
    (i < tail ? text.prompt_tail : text.completion) += read.pieces(i);
  text.completion = ToValidUtf8(text.completion);
  return text;
}

}  // namespace

std::vector<int32_t> PromptFlow::GivenIds() const {
  if (request_.raw) return request_.raw->ids;
  const v1::PreviousTurn& turn = request_.chat.previous();
  std::vector<int32_t> ids(turn.prompt_ids().begin(), turn.prompt_ids().end());
  ids.insert(ids.end(), turn.completion_ids().begin(), turn.completion_ids().end());
  return ids;
}

absl::StatusOr<wire::Command> PromptFlow::Prepare() {
  if (request_.media) {
    return WithParam(
        capabilities().Refuse(Reason::kUnsupported, "read " + request_.media->kind, head()),
        request_.media->param);
  }
  RETURN_IF_ERROR(CheckSameModel(request_, description()));
  RETURN_IF_ERROR(AddModelDefaults(model_settings(), description(), request_));
  if (description().input() != wire::INPUT_UNSPECIFIED) {
    stage_ = Stage::kDone;
    return PrepareWithoutIds();
  }
  if (!request_.raw && !format().status().ok())
    RETURN_IF_ERROR(capabilities().Check(Work::kChat, head()));
  const std::vector<int32_t> given = GivenIds();
  const std::string_view param = request_.raw ? "prompt" : head().names->previous_field;
  RETURN_IF_ERROR(CheckTokenIds(given, param, description()));
  if (description().has_image_token_id() &&
      std::ranges::count(given, description().image_token_id()) > 0) {
    return BadParam(
        param, "stands for a prompt with an image, which token ids cannot hold; send the whole ",
        "conversation as messages instead");
  }
  if (!given.empty())
    RETURN_IF_ERROR(WithParam(CheckPromptFits(std::ssize(given), description()), param));
  if (!request_.chat.has_previous()) return TokenizeCommand(nullptr);

  stage_ = Stage::kReadingPrevious;
  wire::Command command;
  command.mutable_tokenize()->set_want_pieces(true);
  for (size_t i = std::max(0, request_.chat.previous().prompt_ids_size() - kTailIds);
       i < given.size(); ++i) {
    command.mutable_tokenize()->add_pieces()->set_id(given[i]);
  }
  return command;
}

absl::StatusOr<wire::Command> PromptFlow::TokenizeCommand(const PreviousText* previous) {
  stage_ = Stage::kTokenizing;
  ASSIGN_OR_RETURN(prepared_, PrepareRequest(request_, previous, model_settings(), format(),
                                             TemplateTime(request_.continuation.choices())));
  LogPrompt(prepared_.prompt.text);
  wire::Command command;
  wire::Tokenize& call = *command.mutable_tokenize();
  for (const int32_t id : GivenIds()) call.add_pieces()->set_id(id);
  ASSIGN_OR_RETURN(const wire::Tokenize rendered, images_.PiecesOf(prepared_.prompt));
  call.MergeFrom(rendered);
  call.set_want_pieces(want_pieces_);
  if (must_fit_) call.set_max_tokens(description().context());
  return command;
}

void PromptFlow::AddSpecialIds(wire::TokenIds& prompt) const {
  const auto add = [&](int32_t id) {
    prompt.add_ids(id);
    const wire::Marker* marker = format().markers().Find(id);
    if (want_pieces_) prompt.add_pieces(marker != nullptr ? marker->text() : "");
  };
  if (LacksBos(description(), prompt.ids())) {
    const wire::TokenIds rest = std::exchange(prompt, {});
    add(description().bos_id());
    prompt.MergeFrom(rest);
  }
  std::ranges::for_each(description().trail_ids(), add);
}

void PromptFlow::OnResult(const wire::Report& report) {
  if (stage_ == Stage::kDone) return OnLaterReport(report);
  if (stage_ == Stage::kReadingPrevious) {
    return RunPrepared([this, read = report.tokenized()] {
      const PreviousText previous = PreviousTextOf(request_.chat.previous(), read, format());
      return TokenizeCommand(&previous);
    });
  }
  stage_ = Stage::kDone;
  wire::TokenIds prompt = report.tokenized();
  if (request_.raw ? request_.raw->add_special && request_.raw->ids.empty()
                   : !request_.chat.has_previous())
    AddSpecialIds(prompt);
  OnPrompt(std::move(prompt), std::exchange(prepared_, {}));
}

}  // namespace drover
