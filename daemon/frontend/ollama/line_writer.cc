#include "daemon/frontend/ollama/line_writer.h"

#include <google/protobuf/util/time_util.h>

#include "absl/time/clock.h"
#include "daemon/frontend/common/reply_json.h"

namespace drover {
namespace {

std::string Line(const OrderedJson& object) { return Dump(object) + "\n"; }

OrderedJson MessageJson(const Delta& delta) {
  OrderedJson message = {{"role", "assistant"}, {"content", delta.text}};
  if (!delta.reasoning.empty()) message["thinking"] = delta.reasoning;
  for (const v1::ToolCall& call : delta.calls) {
    message["tool_calls"].push_back({{"id", call.id()},
                                     {"function",
                                      {{"index", call.index()},
                                       {"name", call.name()},
                                       {"arguments", ArgumentsJson(call.arguments())}}}});
  }
  return message;
}

}  // namespace

std::string OllamaError(const HttpError& error) {
  return Dump({{"error", error.message}, {"code", error.code}});
}

std::string OllamaTime(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", time, absl::UTCTimeZone());
}

OrderedJson LineWriter::Object(const Delta& delta, std::string_view done_reason) const {
  OrderedJson out = {{"model", model_}, {"created_at", OllamaTime(absl::Now())}};
  if (chat_) {
    out["message"] = MessageJson(delta);
  } else {
    out["response"] = delta.text;
    if (!delta.reasoning.empty()) out["thinking"] = delta.reasoning;
  }
  if (!delta.tokens.empty()) out["logprobs"] = LogprobsJson(delta.tokens);
  out["done"] = !done_reason.empty();
  if (!done_reason.empty()) out["done_reason"] = done_reason;
  return out;
}

OrderedJson LineWriter::LastObject(const Delta& delta, const v1::Finish& finish) const {
  OrderedJson out = Object(delta, finish.reason() == v1::FINISH_REASON_LENGTH ? "length" : "stop");
  if (!context_.empty()) out["context"] = context_;
  using google::protobuf::util::TimeUtil;
  const v1::Timings& times = finish.timings();
  const int64_t total = TimeUtil::DurationToNanoseconds(times.total());
  const int64_t queued = TimeUtil::DurationToNanoseconds(times.queued());
  const int64_t first =
      times.has_first_token() ? TimeUtil::DurationToNanoseconds(times.first_token()) : total;
  // Clients divide by these two durations.
  out.update({{"total_duration", total},
              {"load_duration", queued},
              {"prompt_eval_count", finish.usage().prompt_tokens()},
              {"prompt_eval_duration", std::max<int64_t>(first - queued, 1)},
              {"eval_count", finish.usage().completion_tokens()},
              {"eval_duration", std::max<int64_t>(total - first, 1)},
              {"drover", DroverJson(finish, unread_)}});
  return out;
}

void LineWriter::KeepIds(const Delta& delta) {
  std::ranges::copy(delta.prompt_ids, std::back_inserter(context_));
  // An engine without token ids has none for the prompt.
  if (!context_.empty()) std::ranges::copy(delta.ids, std::back_inserter(context_));
}

// Clients expect the last line to have no content.
std::string LineWriter::Events(size_t /*index*/, const Delta& delta, const v1::Finish* finish) {
  KeepIds(delta);
  const bool has_content = !delta.text.empty() || !delta.reasoning.empty() ||
                           !delta.calls.empty() || !delta.tokens.empty();
  return absl::StrCat(has_content ? Line(Object(delta)) : "",
                      finish != nullptr ? Line(LastObject({}, *finish)) : "");
}

std::string LineWriter::KeepAlive() { return Line(Object({})); }

std::string LineWriter::FailureEvents(const HttpError& error) { return OllamaError(error) + "\n"; }

std::string LineWriter::Body(std::span<const WholeReply> replies) {
  KeepIds(replies[0].reply);
  return Dump(LastObject(replies[0].reply, replies[0].finish));
}

}  // namespace drover
