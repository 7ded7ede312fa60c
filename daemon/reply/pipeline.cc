#include "daemon/reply/pipeline.h"

#include <algorithm>

namespace drover {

ReplyPipeline::ReplyPipeline(const wire::Plan& plan, const std::vector<std::string>& stops)
    : end_ids_(plan.end_ids().begin(), plan.end_ids().end()),
      max_tokens_(plan.max_tokens()),
      logprobs_(plan.logprobs()),
      stops_(stops) {}

void ReplyPipeline::Push(const wire::Token& token, Delta& out) {
  if (finish_) return;
  ++tokens_;
  if (logprobs_) out.tokens.push_back(token);
  const bool end = std::ranges::count(end_ids_, token.id()) > 0;
  if (!end) out.text += stops_.Push(utf8_.Push(token.text()));
  if (end || tokens_ == max_tokens_) {
    out.text += stops_.Push(utf8_.Flush());
    out.text += stops_.Flush();
    finish_ = end ? FinishReason::kStop : FinishReason::kLength;
  }
  if (stops_.matched() != nullptr) finish_ = FinishReason::kStop;
}

}  // namespace drover
