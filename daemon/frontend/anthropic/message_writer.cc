#include "daemon/frontend/anthropic/message_writer.h"

#include "daemon/frontend/common/reply_json.h"

namespace drover {
namespace {

// Nothing checks a signature, but clients send thinking back as such only if it has one.
constexpr std::string_view kSignature = "drover";

// `input_tokens` counts only those that were not cached.
OrderedJson MessageUsage(const v1::Usage& usage) {
  return {{"input_tokens", std::max(usage.prompt_tokens() - usage.cached_tokens(), 0)},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", usage.cached_tokens()},
          {"output_tokens", usage.completion_tokens()},
          {"output_tokens_details", {{"thinking_tokens", usage.reasoning_tokens()}}}};
}

const char* ErrorType(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 413:
      return "request_too_large";
    case 429:
      return "rate_limit_error";
    case 503:
      return "overloaded_error";
    default:
      return status < 500 ? "invalid_request_error" : "api_error";
  }
}

}  // namespace

std::string AnthropicError(const HttpError& error) {
  // Agents look for Anthropic's words, and then shorten their history.
  const char* opening = error.code == "prompt_too_long" ? "prompt is too long: " : "";
  return Dump({{"type", "error"},
               {"error",
                {{"type", ErrorType(error.status)},
                 {"message", opening + error.message},
                 {"code", error.code}}}});
}

MessageWriter::MessageWriter(const GenerateRequest& request, std::string model,
                             std::vector<std::string> unread)
    : sampling_(request.chat.sampling()),
      prefill_only_(request.prefill_only),
      unread_(std::move(unread)),
      message_({{"id", "msg_" + request.head.id},
                {"type", "message"},
                {"role", "assistant"},
                {"model", std::move(model)},
                {"content", OrderedJson::array()},
                {"stop_reason", nullptr},
                {"stop_sequence", nullptr},
                {"usage", MessageUsage({})}}) {}

void MessageWriter::OnStarted(const v1::Usage& prompt) { message_["usage"] = MessageUsage(prompt); }

std::string MessageWriter::KeepAlive() {
  Begin();
  Send("ping", OrderedJson::object());
  return TakeEvents();
}

std::string MessageWriter::FailureEvents(const HttpError& error) {
  return NamedEvent("error", AnthropicError(error));
}

void MessageWriter::OnBegin() { Send("message_start", {{"message", message_}}); }

void MessageWriter::OnOpen(const Block& block) {
  OrderedJson& out = message_["content"].emplace_back();
  if (block.kind == Block::kReasoning) {
    out = {{"type", "thinking"}, {"thinking", ""}, {"signature", ""}};
  } else if (block.kind == Block::kText) {
    out = {{"type", "text"}, {"text", ""}};
  } else {
    out = {{"type", "tool_use"},
           {"id", block.call_id},
           {"name", block.name},
           {"input", OrderedJson::object()}};
  }
  Send("content_block_start", {{"index", block.index}, {"content_block", out}});
}

void MessageWriter::OnPiece(const Block& block, const std::string& piece) {
  const auto [type, key] = block.kind == Block::kReasoning ? std::pair("thinking_delta", "thinking")
                           : block.kind == Block::kText
                               ? std::pair("text_delta", "text")
                               : std::pair("input_json_delta", "partial_json");
  Send("content_block_delta", {{"index", block.index}, {"delta", {{"type", type}, {key, piece}}}});
}

void MessageWriter::OnClose(const Block& block, bool cut) {
  OrderedJson& out = message_["content"].back();
  if (block.kind == Block::kReasoning) {
    out.update({{"thinking", block.text}, {"signature", kSignature}});
    Send("content_block_delta",
         {{"index", block.index},
          {"delta", {{"type", "signature_delta"}, {"signature", kSignature}}}});
  } else if (block.kind == Block::kText) {
    out["text"] = block.text;
  } else if (!cut) {
    out["input"] = ArgumentsJson(block.text);
  }
  Send("content_block_stop", {{"index", block.index}});
}

const char* MessageWriter::StopReason(const v1::Finish& finish) const {
  if (finish.reason() == v1::FINISH_REASON_TOOL_CALLS) return "tool_use";
  // The model's own stop strings just end its turn.
  if (finish.reason() == v1::FINISH_REASON_STOP)
    return std::ranges::count(sampling_.stop(), finish.matched_stop()) > 0 ? "stop_sequence"
                                                                           : "end_turn";
  const bool at_limit =
      prefill_only_ || finish.usage().estimated() ||
      (sampling_.has_max_tokens() && finish.usage().completion_tokens() >= sampling_.max_tokens());
  return at_limit ? "max_tokens" : "model_context_window_exceeded";
}

std::string MessageWriter::OnFinish(const v1::Finish& finish) {
  const std::string_view reason = StopReason(finish);
  const OrderedJson stop = {
      {"stop_reason", reason},
      {"stop_sequence", TextOrNull(reason == "stop_sequence" ? finish.matched_stop() : "")}};
  const OrderedJson totals = {{"usage", MessageUsage(finish.usage())},
                              {"drover", DroverJson(finish, unread_)}};
  OrderedJson last = {{"delta", stop}};
  last.update(totals);
  Send("message_delta", last);
  Send("message_stop", OrderedJson::object());
  message_.update(stop);
  message_.update(totals);
  return Dump(message_);
}

}  // namespace drover
