#include "daemon/frontend/openai/choice_writer.h"

#include <algorithm>
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "daemon/frontend/common/reply_json.h"
#include "daemon/frontend/openai/openai_dialect.h"

namespace drover {
namespace {

const char* FinishWord(v1::FinishReason reason) {
  return reason == v1::FINISH_REASON_LENGTH       ? "length"
         : reason == v1::FINISH_REASON_TOOL_CALLS ? "tool_calls"
                                                  : "stop";
}

std::string Event(const OrderedJson& json) { return absl::StrCat("data: ", Dump(json), "\n\n"); }

}  // namespace

ChoiceWriter::ChoiceWriter(Shape shape)
    : shape_(std::move(shape)),
      created_(absl::ToUnixSeconds(absl::Now())),
      started_(shape_.echoes.size() * shape_.choices_per_prompt),
      held_(started_.size()),
      logprobs_(started_.size()),
      around_text_(started_.size()) {}

OrderedJson ChoiceWriter::Envelope(OrderedJson choices) const {
  OrderedJson out = {{"id", (shape_.chat ? "chatcmpl-" : "cmpl-") + shape_.id},
                     {"object", !shape_.chat    ? "text_completion"
                                : shape_.stream ? "chat.completion.chunk"
                                                : "chat.completion"},
                     {"created", created_},
                     {"model", shape_.model},
                     {"choices", nullptr},
                     {"usage", nullptr}};
  if (shape_.stream && !shape_.stream_usage) out.erase("usage");
  if (!prompt_ids_.empty()) out["prompt_token_ids"] = prompt_ids_;
  out["choices"] = std::move(choices);
  return out;
}

OrderedJson ChoiceWriter::MessageOf(const Delta& delta, bool first) const {
  OrderedJson message = OrderedJson::object();
  if (first) message["role"] = "assistant";
  if (first || !delta.text.empty()) {
    message["content"] =
        delta.text.empty() && !delta.calls.empty() ? OrderedJson() : OrderedJson(delta.text);
  }
  if (first) message["refusal"] = nullptr;
  if (!delta.reasoning.empty()) message["reasoning_content"] = delta.reasoning;
  for (const v1::ToolCall& call : delta.calls) {
    OrderedJson& out = message["tool_calls"].emplace_back();
    if (shape_.stream) out["index"] = call.index();
    if (call.name().empty()) {
      out["function"] = {{"arguments", call.arguments()}};
      continue;
    }
    out.update({{"id", call.id()},
                {"type", "function"},
                {"function", {{"name", call.name()}, {"arguments", call.arguments()}}}});
  }
  return message;
}

OrderedJson ChoiceWriter::Choice(size_t index, const Delta& delta, const v1::Finish* finish) {
  const bool first = !started_[index];
  started_[index] = true;
  OrderedJson choice = {{"index", index}};
  if (shape_.chat) {
    choice[shape_.stream ? "delta" : "message"] = MessageOf(delta, first);
    if (!delta.prompt_ids.empty()) prompt_ids_ = delta.prompt_ids;
  } else {
    std::string echo = first ? shape_.echoes[index / shape_.choices_per_prompt] : "";
    if (first) logprobs_[index].AddPrompt(delta.prompt_logprobs, echo);
    choice["text"] = echo + delta.text;
    if (!delta.prompt_ids.empty()) choice["prompt_token_ids"] = delta.prompt_ids;
  }
  if (shape_.token_ids) choice["token_ids"] = delta.ids;
  choice["logprobs"] =
      !shape_.logprobs ? OrderedJson()
      : shape_.chat    ? OrderedJson{{"content", LogprobsJson(delta.tokens)}, {"refusal", nullptr}}
                       : logprobs_[index].Take(delta.tokens);
  choice["finish_reason"] = nullptr;
  if (finish == nullptr) return choice;

  choice["finish_reason"] = FinishWord(finish->reason());
  choice["stop_reason"] = TextOrNull(finish->matched_stop());
  choice["drover"] = DroverJson(*finish, shape_.ignored);
  const v1::Usage& used = finish->usage();
  usage_.set_estimated(usage_.estimated() || used.estimated());
  if (index % shape_.choices_per_prompt == 0) {
    usage_.set_prompt_tokens(usage_.prompt_tokens() + used.prompt_tokens());
    usage_.set_cached_tokens(usage_.cached_tokens() + used.cached_tokens());
  }
  usage_.set_completion_tokens(usage_.completion_tokens() + used.completion_tokens());
  usage_.set_reasoning_tokens(usage_.reasoning_tokens() + used.reasoning_tokens());
  return choice;
}

OrderedJson ChoiceWriter::UsageJson() const {
  OrderedJson usage = {
      {"prompt_tokens", usage_.prompt_tokens()},
      {"completion_tokens", usage_.completion_tokens()},
      {"total_tokens", usage_.prompt_tokens() + usage_.completion_tokens()},
      {"prompt_tokens_details", {{"cached_tokens", usage_.cached_tokens()}}},
      {"completion_tokens_details", {{"reasoning_tokens", usage_.reasoning_tokens()}}}};
  if (usage_.estimated()) usage["estimated"] = true;
  return usage;
}

// OpenAI's client fails unless choices first appear in the order of their indices.
std::string ChoiceWriter::Events(size_t index, const Delta& delta, const v1::Finish* finish) {
  held_[index] += OwnEvents(index, delta, finish);
  std::string events;
  for (size_t i = 0; i < held_.size() && started_[i]; ++i) events += std::exchange(held_[i], {});
  return events;
}

// Fast path for a text-only delta, which nearly every event is: the JSON around the text is built
// once per choice.
std::string ChoiceWriter::TextEvent(size_t index, const std::string& text) {
  auto& [before, after] = around_text_[index];
  if (before.empty()) {
    const std::string event =
        Event(Envelope(OrderedJson::array({Choice(index, {.text = "?"}, nullptr)})));
    const size_t at = event.rfind(R"("?")");
    before = event.substr(0, at);
    after = event.substr(at + 3);
  }
  return absl::StrCat(before, Dump(OrderedJson(text)), after);
}

std::string ChoiceWriter::OwnEvents(size_t index, const Delta& delta, const v1::Finish* finish) {
  if (started_[index] && finish == nullptr && !shape_.logprobs && !shape_.token_ids &&
      !delta.text.empty() && delta.reasoning.empty() && delta.calls.empty())
    return TextEvent(index, delta.text);
  std::string events;
  const auto add = [&](const Delta& part, const v1::Finish* end) {
    events += Event(Envelope(OrderedJson::array({Choice(index, part, end)})));
    prompt_ids_.clear();
  };
  // As in OpenAI's API, the role and the finish reason get chunks of their own. OpenAI's client
  // would count logprobs in a choice's first chunk twice.
  if (shape_.chat && !started_[index]) {
    prompt_ids_ = delta.prompt_ids;
    add({}, nullptr);
    Delta rest = delta;
    rest.prompt_ids.clear();
    return events + OwnEvents(index, rest, finish);
  }
  if (!delta.empty() || !delta.prompt_logprobs.empty() || !delta.prompt_ids.empty())
    add(delta, nullptr);
  if (finish != nullptr) add({}, finish);
  return events;
}

std::string ChoiceWriter::LastEvents() {
  OrderedJson last = Envelope(OrderedJson::array());
  last["usage"] = UsageJson();
  return (shape_.stream_usage ? Event(last) : "") + "data: [DONE]\n\n";
}

std::string ChoiceWriter::KeepAlive() { return std::string(kKeepAliveComment); }

std::string ChoiceWriter::FailureEvents(const HttpError& error) {
  return Event({{"error", OpenAiError(error)}});
}

std::string ChoiceWriter::Body(std::span<const WholeReply> replies) {
  OrderedJson choices = OrderedJson::array();
  for (const WholeReply& whole : replies)
    choices.push_back(Choice(choices.size(), whole.reply, &whole.finish));
  OrderedJson whole = Envelope(std::move(choices));
  whole["usage"] = UsageJson();
  return Dump(whole);
}

}  // namespace drover
