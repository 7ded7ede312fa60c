#include "daemon/chat/reply/pipeline.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "lib/errors/failure.h"

namespace drover {

ReplyPipeline::ReplyPipeline(const wire::Plan& plan, ReplyRules rules)
    : rules_(std::move(rules)),
      end_ids_(plan.end_ids().begin(), plan.end_ids().end()),
      max_tokens_(plan.max_tokens()),
      min_tokens_(plan.min_tokens()),
      logprobs_(plan.logprobs()),
      parser_(*rules_.syntax, rules_.tools,
              {rules_.start, !rules_.unconstrained, rules_.shaped_answer, rules_.continues}),
      calls_(rules_.tools, rules_.first_call_id, rules_.calls_in_pieces),
      stops_(rules_.stops) {
  // A raw completion has no format, and a grammar may ask for a control token by name.
  if (rules_.syntax->format.has_call() && !rules_.shaped_answer)
    control_ids_.assign(plan.visible_ids().begin(), plan.visible_ids().end());
  if (rules_.trim_role_markers) roles_.emplace();
}

bool ReplyPipeline::Stopped() const {
  return stops_.matched() != nullptr || (roles_ && roles_->ended()) || !status_.ok() ||
         (rules_.one_call && rules_.unconstrained && calls_.finished() > 0);
}

void ReplyPipeline::AddText(std::string_view text, bool last, Delta& out) {
  std::string kept =
      min_tokens_ > 0 && tokens_ <= min_tokens_ ? std::string(text) : stops_.Push(text);
  if (last) kept += stops_.Flush();
  out.text += roles_ ? roles_->Push(kept, last) : kept;
}

void ReplyPipeline::KeepAnswerLogprobs(const ReplyPart& part, Delta& out) {
  if (part.kind == ReplyPart::kText) {
    // The parser drops the white space after a marker.
    const auto was_dropped = [&](const wire::Token& token) {
      return absl::StripAsciiWhitespace(token.text()).empty() &&
             !part.text.starts_with(token.text());
    };
    std::move(std::ranges::find_if_not(held_logprobs_, was_dropped), held_logprobs_.end(),
              std::back_inserter(out.tokens));
  }
  held_logprobs_.clear();
}

void ReplyPipeline::AddParts(const ReplyParts& parts, Delta& out) {
  for (const ReplyPart& part : parts) {
    if (Stopped()) return;
    KeepAnswerLogprobs(part, out);
    if (part.kind == ReplyPart::kReasoning) {
      out.reasoning += part.text;
    } else if (part.kind == ReplyPart::kText) {
      if (rules_.answer_schema) answer_ += part.text;
      AddText(part.text, /*last=*/false, out);
    } else {
      status_ = calls_.Add(part, out.calls);
    }
  }
  if (parser_.broken() && !Stopped())
    status_ = Failure(Reason::kInvalidReply, "the model wrote a tool call that does not parse");
}

absl::Status ReplyPipeline::CheckEnded() const {
  if (calls_.finished() > 0) return absl::OkStatus();
  if (rules_.requires_call) {
    return Failure(Reason::kInvalidReply,
                   "the model ended its reply without the tool call that `tool_choice` requires");
  }
  return rules_.answer_schema ? CheckReplyJson(answer_, *rules_.answer_schema, "an answer")
                              : absl::OkStatus();
}

void ReplyPipeline::Push(const wire::Token& token, Delta& out) {
  if (finished()) return;
  // An engine without token ids ends its reply with a pseudo-token, which is not counted.
  const bool mark = token.id() == wire::kEndId || token.id() == wire::kLimitId;
  if (!mark) ++tokens_;
  const bool end = token.id() == wire::kEndId || std::ranges::count(end_ids_, token.id()) > 0;
  if (logprobs_ && !rules_.answer_logprobs_only) out.tokens.push_back(token);
  if (logprobs_ && rules_.answer_logprobs_only && !end) held_logprobs_.push_back(token);
  if (rules_.return_ids) out.ids.push_back(token.id());
  const bool last = end || mark || tokens_ == max_tokens_;
  const bool reasoned = parser_.in_reasoning();
  if (!end) {
    const bool control = std::ranges::count(control_ids_, token.id()) > 0;
    if (control) AddParts(parser_.Push(utf8_.Flush(), Ending::kNotYet), out);
    AddParts(parser_.Push(utf8_.Push(token.text()), Ending::kNotYet, control), out);
    if (reasoned && parser_.in_reasoning()) ++reasoning_tokens_;
    if (reasoned || parser_.in_reasoning()) held_logprobs_.clear();
  }
  if (last) AddParts(parser_.Push(utf8_.Flush(), end ? Ending::kEnded : Ending::kCut), out);
  if (!last && !Stopped()) return;
  AddText("", /*last=*/true, out);
  // A client's own stop token may end the reply anywhere.
  if (end && !Stopped() && std::ranges::count(rules_.stop_ids, token.id()) == 0)
    status_ = CheckEnded();
  reason_ = !end && !Stopped()      ? v1::FINISH_REASON_LENGTH
            : calls_.finished() > 0 ? v1::FINISH_REASON_TOOL_CALLS
                                    : v1::FINISH_REASON_STOP;
}

void ReplyPipeline::Describe(v1::Finish& finish) const {
  finish.set_reason(reason_);
  if (stops_.matched() != nullptr && !(roles_ && roles_->ended()))
    finish.set_matched_stop(*stops_.matched());
  finish.set_reasoning_cut(parser_.in_reasoning());
  finish.mutable_usage()->set_completion_tokens(tokens_);
  finish.mutable_usage()->set_reasoning_tokens(reasoning_tokens_);
}

}  // namespace drover
