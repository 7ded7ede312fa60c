#include "daemon/frontend/responses/response_writer.h"

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "daemon/frontend/common/reply_json.h"
#include "daemon/frontend/openai/openai_dialect.h"
#include "daemon/frontend/responses/input_items.h"

namespace drover {
namespace {

// The text of an object's members, without its braces.
std::string Members(const OrderedJson& object) {
  const std::string text = Dump(object);
  return text.substr(1, text.size() - 2);
}

OrderedJson ResponseUsage(const v1::Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens()},
          {"input_tokens_details",
           {{"cached_tokens", usage.cached_tokens()}, {"cache_write_tokens", 0}}},
          {"output_tokens", usage.completion_tokens()},
          {"output_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens()}}},
          {"total_tokens", usage.prompt_tokens() + usage.completion_tokens()}};
}

}  // namespace

ResponseWriter::ResponseWriter(ResponseRequest request, const std::string& model,
                               std::vector<std::string> unread, Store store, absl::Time created)
    : tools_(std::move(request.tools.by_function)),
      response_(std::make_shared<StoredResponse>(std::move(request.response))),
      fixed_(absl::StrCat(Members({{"id", response_->id},
                                   {"object", "response"},
                                   {"created_at", absl::ToUnixSeconds(created)},
                                   {"model", model}}),
                          ",", Members(request.settings))),
      unread_(std::move(unread)),
      store_(std::move(store)),
      background_(request.background) {
  std::ranges::move(request.tools.unenforced, std::back_inserter(unread_));
}

std::string ResponseWriter::Response(const OrderedJson& outcome) const {
  OrderedJson state = {
      {"error", nullptr}, {"incomplete_details", nullptr}, {"store", store_ || background_}};
  state.update(outcome);
  const std::string output =
      absl::StrJoin(std::span(response_->items).subspan(response_->inputs), ",",
                    [](std::string* out, const StoredItem& item) { *out += item.json; });
  return absl::StrCat("{", fixed_, ",", Members(state), R"(,"output":[)", output, "]}");
}

void ResponseWriter::SendNumbered(std::string_view type, const OrderedJson& members) {
  const int64_t number = sequence_number_++;
  if (number <= skipped_through_) return;
  OrderedJson event = {{"sequence_number", number}};
  event.update(members);
  Send(type, event);
}

void ResponseWriter::SendItemEvent(std::string_view type, const Block& block,
                                   const OrderedJson& members) {
  OrderedJson event = {{"item_id", item_id_}, {"output_index", block.index}};
  if (block.kind != Block::kCall) event["content_index"] = 0;
  event.update(members);
  SendNumbered(type, event);
}

void ResponseWriter::SendResponse(std::string_view type, std::string_view response) {
  const int64_t number = sequence_number_++;
  if (number <= skipped_through_) return;
  SendText(type, absl::StrCat("{", Members({{"type", type}, {"sequence_number", number}}),
                              R"(,"response":)", response, "}"));
}

std::string ResponseWriter::KeepAlive() {
  Begin();
  return absl::StrCat(TakeEvents(), kKeepAliveComment);
}

// OpenAI's SDKs raise an exception for the first event, because of its `error`. Other clients read
// only the second.
std::string ResponseWriter::FailureEvents(const HttpError& error) {
  if (background_) Close(/*at_limit=*/true);
  const OrderedJson details = OpenAiError(error);
  SendNumbered("error", {{"code", details["code"]},
                         {"message", error.message},
                         {"param", details["param"]},
                         {"error", details}});
  response_->body = Response({{"status", "failed"},
                              {"store", background_},
                              {"error", {{"code", "server_error"}, {"message", error.message}}}});
  SendResponse("response.failed", response_->body);
  return TakeEvents();
}

std::string ResponseWriter::QueuedEvents() {
  const std::string response = Response({{"status", "queued"}});
  SendResponse("response.created", response);
  SendResponse("response.queued", response);
  return TakeEvents();
}

// The API has no event of its own for this.
std::string ResponseWriter::CancelEvents() {
  Close(/*at_limit=*/true);
  response_->body = Response({{"status", "cancelled"}});
  SendResponse("response.incomplete", response_->body);
  return TakeEvents();
}

std::shared_ptr<const StoredResponse> ResponseWriter::Snapshot(std::string_view status) {
  if (response_->body.empty()) response_->body = Response({{"status", status}});
  return response_;
}

void ResponseWriter::OnBegin() {
  const std::string response = Response({{"status", "in_progress"}});
  if (!background_) SendResponse("response.created", response);
  SendResponse("response.in_progress", response);
}

void ResponseWriter::OnLogprobs(std::span<const wire::Token> tokens) {
  std::ranges::copy(tokens, std::back_inserter(tokens_));
}

std::string_view ResponseWriter::TypeOf(const Block& block) const {
  if (block.kind != Block::kCall) return block.kind == Block::kText ? "message" : "reasoning";
  return tools_.at(block.name).custom ? "custom_tool_call" : "function_call";
}

OrderedJson ResponseWriter::Part(const Block& block) const {
  if (block.kind == Block::kReasoning) return {{"type", "reasoning_text"}, {"text", block.text}};
  return block.text.empty() ? OutputText("") : OutputText(block.text, LogprobsJson(tokens_));
}

OrderedJson ResponseWriter::Item(const Block& block, std::string_view status,
                                 const OrderedJson& part) const {
  OrderedJson item = {{"id", item_id_}, {"type", TypeOf(block)}, {"status", status}};
  if (block.kind == Block::kCall) {
    const ClientTool& tool = tools_.at(block.name);
    item.update({{"call_id", block.call_id}, {"name", tool.name}});
    if (!tool.name_space.empty()) item["namespace"] = tool.name_space;
    item[tool.custom ? "input" : "arguments"] = tool.custom ? custom_input_.text() : block.text;
    return item;
  }
  if (block.kind == Block::kText) item["role"] = "assistant";
  if (block.kind == Block::kReasoning) item["summary"] = OrderedJson::array();
  item["content"] = part.is_null() ? OrderedJson::array() : OrderedJson::array({part});
  return item;
}

void ResponseWriter::OnOpen(const Block& block) {
  item_id_ = response_->NextItemId(ItemIdPrefix(TypeOf(block)));
  custom_input_ = {};
  SendNumbered("response.output_item.added",
               {{"output_index", block.index}, {"item", Item(block, "in_progress", nullptr)}});
  if (block.kind != Block::kCall)
    SendItemEvent("response.content_part.added", block, {{"part", Part(block)}});
}

void ResponseWriter::OnPiece(const Block& block, const std::string& piece) {
  if (block.kind == Block::kReasoning) {
    SendItemEvent("response.reasoning_text.delta", block, {{"delta", piece}});
  } else if (block.kind == Block::kText) {
    const std::span<const wire::Token> unsent =
        std::span(tokens_).subspan(std::exchange(tokens_sent_, tokens_.size()));
    SendItemEvent("response.output_text.delta", block,
                  {{"delta", piece}, {"logprobs", LogprobsJson(unsent)}});
  } else if (!tools_.at(block.name).custom) {
    SendItemEvent("response.function_call_arguments.delta", block, {{"delta", piece}});
  } else if (const std::string input = custom_input_.Push(block.text); !input.empty()) {
    SendItemEvent("response.custom_tool_call_input.delta", block, {{"delta", input}});
  }
}

void ResponseWriter::OnClose(const Block& block, bool cut) {
  const OrderedJson part = block.kind == Block::kCall ? OrderedJson() : Part(block);
  if (block.kind == Block::kReasoning) {
    SendItemEvent("response.reasoning_text.done", block, {{"text", block.text}});
  } else if (block.kind == Block::kText) {
    SendItemEvent("response.output_text.done", block,
                  {{"text", block.text}, {"logprobs", part["logprobs"]}});
    tokens_.clear();
    tokens_sent_ = 0;
  } else if (const ClientTool& tool = tools_.at(block.name); tool.custom) {
    SendItemEvent("response.custom_tool_call_input.done", block, {{"input", custom_input_.text()}});
  } else {
    SendItemEvent("response.function_call_arguments.done", block,
                  {{"name", tool.name}, {"arguments", block.text}});
  }
  if (block.kind != Block::kCall)
    SendItemEvent("response.content_part.done", block, {{"part", part}});
  const OrderedJson item = Item(block, cut ? "incomplete" : "completed", part);
  SendNumbered("response.output_item.done", {{"output_index", block.index}, {"item", item}});
  response_->items.push_back({item_id_, Dump(item)});
}

std::string ResponseWriter::OnFinish(const v1::Finish& finish) {
  const bool cut = finish.reason() == v1::FINISH_REASON_LENGTH;
  OrderedJson outcome = {{"status", cut ? "incomplete" : "completed"},
                         {"usage", ResponseUsage(finish.usage())},
                         {"drover", DroverJson(finish, unread_)}};
  if (cut) {
    outcome["incomplete_details"] = {{"reason", "max_output_tokens"}};
  } else {
    outcome["completed_at"] = absl::ToUnixSeconds(end_time_.value_or(absl::Now()));
  }
  response_->body = Response(outcome);
  if (store_ && !store_(response_)) {
    outcome["store"] = false;
    response_->body = Response(outcome);
  }
  SendResponse(cut ? "response.incomplete" : "response.completed", response_->body);
  return response_->body;
}

}  // namespace drover
