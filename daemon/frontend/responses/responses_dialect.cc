#include "daemon/frontend/responses/responses_dialect.h"

#include <array>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "daemon/frontend/openai/openai_dialect.h"
#include "daemon/frontend/responses/response_writer.h"
#include "daemon/service/inference.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

ResponseStore& StoreOf(const RouteContext& call) {
  return dynamic_cast<const ResponsesDialect&>(call.dialect()).store();
}

absl::Status NotStored(std::string_view id) {
  return Failure(Reason::kResponseNotFound, "there is no stored response ", Quoted(id),
                 "; a response is kept only for its own API key, until the store is full or the "
                 "daemon restarts");
}

absl::StatusOr<std::shared_ptr<const StoredResponse>> FindStored(const RouteContext& call,
                                                                 const std::string& id) {
  std::shared_ptr<const StoredResponse> response = StoreOf(call).Find(call.key_id(), id);
  if (!response) return NotStored(id);
  return response;
}

absl::StatusOr<ResponseRequest> ReadRequest(RouteContext& call) {
  std::shared_ptr<const StoredResponse> previous;
  if (const std::string id = call.body()["previous_response_id"].Text(); !id.empty()) {
    ASSIGN_OR_RETURN(previous, WithParam(FindStored(call, id), "previous_response_id"));
  }
  return ReadResponseRequest(call, StoreOf(call), previous.get());
}

absl::Status ServeCreate(RouteContext& call) {
  ASSIGN_OR_RETURN(ResponseRequest read, ReadRequest(call));
  const bool stream = call.body()["stream"].Bool().value_or(false);
  ResponseWriter::Store store;
  if (call.body()["store"].Bool().value_or(true)) {
    store = [&kept = StoreOf(call), &settings = call.service().settings,
             key = call.key_id()](std::shared_ptr<const StoredResponse> response) {
      return kept.Put(key, std::move(response), settings.Get()->limits.response_store);
    };
  }
  RETURN_IF_ERROR(call.error());
  GenerateRequest request = std::move(read.request);
  ASSIGN_OR_RETURN(const std::string model, call.ResolveModel(request.head, WorkOf(request)));
  RelayReply(
      call, std::move(request), stream,
      std::make_unique<ResponseWriter>(std::move(read), model, call.Ignored(), std::move(store)));
  return absl::OkStatus();
}

absl::Status ServeInputTokens(RouteContext& call) {
  ASSIGN_OR_RETURN(ResponseRequest read, ReadRequest(call));
  RETURN_IF_ERROR(call.error());
  const auto write = [](const v1::RenderResponse& prompt) {
    return Dump({{"object", "response.input_tokens"}, {"input_tokens", prompt.ids_size()}});
  };
  return call.Started(Render(call.service(), std::move(read.request), /*want_pieces=*/false,
                             call.AnswerWith<v1::RenderResponse>(write)));
}

absl::Status ServeRetrieve(RouteContext& call) {
  if (call.request().Query("stream") == "true")
    return BadParam("stream", "is not served for a stored response; retrieve it whole");
  ASSIGN_OR_RETURN(const auto response, FindStored(call, call.path_argument()));
  call.responder().Reply({.body = response->body});
  return absl::OkStatus();
}

absl::Status ServeDelete(RouteContext& call) {
  const std::string& id = call.path_argument();
  if (!StoreOf(call).Erase(call.key_id(), id)) return NotStored(id);
  call.responder().Reply({.body = Dump({{"id", id}, {"object", "response"}, {"deleted", true}})});
  return absl::OkStatus();
}

absl::Status ServeInputItems(RouteContext& call) {
  const HttpRequest& request = call.request();
  size_t limit = 20;
  if (const std::string text = request.Query("limit");
      !text.empty() && (!absl::SimpleAtoi(text, &limit) || limit < 1 || limit > 100))
    return BadParam("limit", "must be from 1 to 100, not ", Quoted(text));
  const std::string order = request.Query("order");
  if (!order.empty() && order != "asc" && order != "desc")
    return BadParam("order", "must be asc or desc, not ", Quoted(order));
  ASSIGN_OR_RETURN(const auto response, FindStored(call, call.path_argument()));

  std::vector<const StoredItem*> items;
  for (const StoredItem& item : std::span(response->items).first(response->inputs))
    items.push_back(&item);
  if (order != "asc") std::ranges::reverse(items);
  if (const std::string after = request.Query("after"); !after.empty()) {
    // Clients may repeat an id. Taking the last one lets every listing come to an end.
    const auto last = std::ranges::find(items.rbegin(), items.rend(), after, &StoredItem::id);
    if (last == items.rend())
      return BadParam("after", "is ", Quoted(after),
                      ", which is not among the response's input items");
    items.erase(items.begin(), last.base());
  }
  const bool has_more = items.size() > limit;
  if (has_more) items.resize(limit);
  std::string body = Dump({{"object", "list"},
                           {"first_id", items.empty() ? "" : items.front()->id},
                           {"last_id", items.empty() ? "" : items.back()->id},
                           {"has_more", has_more}});
  const std::string data = absl::StrJoin(
      items, ",", [](std::string* out, const StoredItem* item) { *out += item->json; });
  body.insert(body.size() - 1, absl::StrCat(R"(,"data":[)", data, "]"));
  call.responder().Reply({.body = std::move(body)});
  return absl::OkStatus();
}

absl::Status RefuseCompact(RouteContext& /*call*/) {
  return Failure(Reason::kUnsupported,
                 "compaction is not served; have the model write a summary, and send that");
}

absl::Status RefuseCancel(RouteContext& /*call*/) {
  return Failure(Reason::kUnsupported,
                 "no response runs in the background; to cancel one, close its connection");
}

constexpr auto kRoutes = std::to_array<Route>({
    {"POST", "/v1/responses", ServeCreate},
    {"POST", "/v1/responses/input_tokens", ServeInputTokens},
    {"POST", "/v1/responses/compact", RefuseCompact},
    {"POST", "/v1/responses/*/cancel", RefuseCancel},
    {"GET", "/v1/responses/*/input_items", ServeInputItems},
    {"GET", "/v1/responses/*", ServeRetrieve},
    {"DELETE", "/v1/responses/*", ServeDelete},
});

constexpr ApiNames kNames = [] {
  ApiNames names = kHttpNames;
  names.chat = "at POST /v1/responses";
  return names;
}();

}  // namespace

std::span<const Route> ResponsesDialect::routes() const { return kRoutes; }

const ApiNames& ResponsesDialect::names() const { return kNames; }

std::string ResponsesDialect::ErrorBody(const HttpError& error) const {
  HttpError ours = error;
  if (error.param == "messages") ours.param = "input";
  if (error.param == "response_format") ours.param = "text.format";
  // Clients look for OpenAI's code, and then send the whole conversation.
  if (error.code == "response_not_found" && !error.param.empty())
    ours.code = "previous_response_not_found";
  return Dump({{"error", OpenAiError(ours)}});
}

}  // namespace drover
