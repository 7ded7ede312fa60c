#include "daemon/chat/reply/pipeline.h"

#include <algorithm>

namespace drover {

ReplyPipeline::ReplyPipeline(const wire::Plan& plan, const ReplyRules& rules)
    : end_ids_(plan.end_ids().begin(), plan.end_ids().end()),
      max_tokens_(plan.max_tokens()),
      min_tokens_(plan.min_tokens()),
      logprobs_(plan.logprobs()),
      return_ids_(rules.return_ids),
      one_call_(rules.one_call),
      first_call_id_(rules.first_call_id),
      reasoning_(plan.reasoning().open(), plan.reasoning().close(), plan.reasoning().opened()),
      parser_(rules.tool_format, rules.tools),
      stops_(rules.stops) {
  if (rules.trim_role_markers) roles_.emplace();
}

bool ReplyPipeline::Stopped() const {
  return stops_.matched() != nullptr || (roles_ && roles_->ended()) || (one_call_ && calls_ > 0);
}

void ReplyPipeline::AddText(std::string_view text, bool last, Delta& out) {
  std::string kept =
      min_tokens_ > 0 && tokens_ <= min_tokens_ ? std::string(text) : stops_.Push(text);
  if (last) kept += stops_.Flush();
  out.text += roles_ ? roles_->Push(kept, last) : kept;
}

void ReplyPipeline::Push(const wire::Token& token, Delta& out) {
  if (finished()) return;
  // An engine without token ids ends its reply with a pseudo-token, which is not counted.
  const bool mark = token.id() == wire::kEndId || token.id() == wire::kLimitId;
  if (!mark) ++tokens_;
  if (logprobs_) out.tokens.push_back(token);
  if (return_ids_) out.ids.push_back(token.id());
  const bool end = token.id() == wire::kEndId || std::ranges::count(end_ids_, token.id()) > 0;
  const bool last = end || mark || tokens_ == max_tokens_;
  ReasoningSplitter::Parts split =
      end ? ReasoningSplitter::Parts() : reasoning_.Push(utf8_.Push(token.text()));
  if (last) {
    const ReasoningSplitter::Parts rest = reasoning_.Push(utf8_.Flush(), /*last=*/true);
    split.reasoning += rest.reasoning;
    split.answer += rest.answer;
  }
  out.reasoning += split.reasoning;
  for (const auto& part : parser_.Push(split.answer, last)) {
    if (Stopped()) break;
    if (const auto* parsed = std::get_if<ParsedCall>(&part)) {
      v1::ToolCall& call = out.calls.emplace_back();
      call.set_id(ToolCallId(first_call_id_ + calls_));
      call.set_index(calls_++);
      call.set_name(parsed->name);
      call.set_arguments(parsed->arguments);
    } else {
      AddText(std::get<std::string>(part), false, out);
    }
  }
  if (!last && !Stopped()) return;
  AddText("", /*last=*/true, out);
  reason_ = !end && !Stopped() ? v1::FINISH_REASON_LENGTH
            : calls_ > 0       ? v1::FINISH_REASON_TOOL_CALLS
                               : v1::FINISH_REASON_STOP;
}

void ReplyPipeline::Describe(v1::Finish& finish) const {
  finish.set_reason(reason_);
  if (stops_.matched() != nullptr && !(roles_ && roles_->ended()))
    finish.set_matched_stop(*stops_.matched());
  finish.set_reasoning_cut(reasoning_.phase() == ReasoningSplitter::kReasoning);
  finish.mutable_usage()->set_completion_tokens(tokens_);
  finish.mutable_usage()->set_reasoning_tokens(reasoning_.tokens());
}

}  // namespace drover
