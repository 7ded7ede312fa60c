#include "daemon/frontend/responses/responses_dialect.h"

#include <array>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "daemon/frontend/openai/openai_dialect.h"
#include "daemon/frontend/responses/background_routes.h"
#include "daemon/frontend/responses/input_items.h"
#include "daemon/frontend/responses/response_writer.h"
#include "daemon/service/inference.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

ResponseStore& StoreOf(const RouteContext& call) {
  return dynamic_cast<const ResponsesDialect&>(call.dialect()).store();
}

Background& BackgroundOf(const RouteContext& call) {
  return dynamic_cast<const ResponsesDialect&>(call.dialect()).background();
}

bool IsBackground(std::string_view id) { return id.starts_with(kBackgroundIdPrefix); }

absl::Status NotStored(std::string_view id) {
  return Failure(
      Reason::kResponseNotFound, "there is no stored response ", Quoted(id),
      "; a response is kept only for its own API key, until ",
      IsBackground(id) ? "it is deleted or expires" : "the store is full or the daemon restarts");
}

absl::StatusOr<std::shared_ptr<const StoredResponse>> FindStored(const RouteContext& call,
                                                                 const std::string& id) {
  std::shared_ptr<const StoredResponse> response = StoreOf(call).Find(call.key_id(), id);
  if (!response) return NotStored(id);
  return response;
}

using ServeRequest = absl::Status (*)(RouteContext&, ResponseRequest);

// Reads the request, once the background responses that it refers to have come from the journal.
absl::Status WithRequest(RouteContext& call, ServeRequest serve) {
  const auto read = [serve](RouteContext& now, const FetchedResponses& fetched) {
    const ResponseFinder find = [&](const std::string& id) {
      return fetched.contains(id) ? fetched.at(id) : StoreOf(now).Find(now.key_id(), id);
    };
    const std::string id = now.body()["previous_response_id"].Text();
    const ResponsePtr previous = find(id);
    if (!id.empty() && !previous) return WithParam(NotStored(id), "previous_response_id");
    return serve(now, ReadResponseRequest(now, find, previous.get()));
  };
  std::set<std::string> ids = ReferencedResponses(Field(call.body().json(), "input"));
  ids.insert(call.body()["previous_response_id"].Text());
  std::erase_if(ids, std::not_fn(IsBackground));
  return ids.empty() ? read(call, {})
                     : FetchFromBackground(call, BackgroundOf(call), std::move(ids), read);
}

absl::Status Create(RouteContext& call, ResponseRequest read) {
  const bool stream = call.body()["stream"].Bool().value_or(false);
  const bool stores = call.body()["store"].Bool().value_or(true);
  RETURN_IF_ERROR(call.error());
  if (read.background) {
    if (!stores) return BadParam("store", "cannot be false, since a background response is stored");
    CreateInBackground(call, BackgroundOf(call), std::move(read), stream);
    return absl::OkStatus();
  }
  ResponseWriter::Store store;
  if (stores) {
    store = [&kept = StoreOf(call), &settings = call.service().settings,
             key = call.key_id()](std::shared_ptr<const StoredResponse> response) {
      return kept.Put(key, std::move(response), settings.Get()->limits.response_store);
    };
  }
  GenerateRequest request = std::move(read.request);
  ASSIGN_OR_RETURN(const std::string model, call.ResolveModel(request.head, WorkOf(request)));
  RelayReply(
      call, std::move(request), stream,
      std::make_unique<ResponseWriter>(std::move(read), model, call.Ignored(), std::move(store)));
  return absl::OkStatus();
}

absl::Status CountInputTokens(RouteContext& call, ResponseRequest read) {
  RETURN_IF_ERROR(call.error());
  const auto write = [](const v1::RenderResponse& prompt) {
    return Dump({{"object", "response.input_tokens"}, {"input_tokens", prompt.ids_size()}});
  };
  return call.Started(Render(call.service(), std::move(read.request), /*want_pieces=*/false,
                             call.AnswerWith<v1::RenderResponse>(write)));
}

absl::Status ServeCreate(RouteContext& call) { return WithRequest(call, Create); }

absl::Status ServeInputTokens(RouteContext& call) { return WithRequest(call, CountInputTokens); }

// Answers with what `body_of` makes of the response that the path names.
absl::Status AnswerFromResponse(
    RouteContext& call, std::function<absl::StatusOr<std::string>(const StoredResponse&)> body_of) {
  if (IsBackground(call.path_argument())) {
    AnswerFromBackground(call, BackgroundOf(call), std::move(body_of));
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const ResponsePtr response, FindStored(call, call.path_argument()));
  ASSIGN_OR_RETURN(std::string body, body_of(*response));
  call.responder().Reply({.body = std::move(body)});
  return absl::OkStatus();
}

absl::Status ServeRetrieve(RouteContext& call) {
  if (!absl::EqualsIgnoreCase(call.request().Query("stream"), "true") ||
      call.request().method == "HEAD")
    return AnswerFromResponse(call, &StoredResponse::body);
  if (IsBackground(call.path_argument())) return StreamFromBackground(call, BackgroundOf(call));
  return BadParam("stream", "is served only for a response that was created with `background`");
}

absl::Status ServeDelete(RouteContext& call) {
  const std::string& id = call.path_argument();
  const auto answer = [id, responder = call.responder()](const absl::Status& status) {
    if (!status.ok()) return responder.Fail(AsResponseError(status));
    responder.Reply({.body = Dump({{"id", id}, {"object", "response"}, {"deleted", true}})});
  };
  if (IsBackground(id)) {
    BackgroundOf(call).Delete(call.key_id(), id, answer);
  } else {
    answer(StoreOf(call).Erase(call.key_id(), id) ? absl::OkStatus() : NotStored(id));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> InputItemsPage(const HttpRequest& request,
                                           const StoredResponse& response) {
  size_t limit = 20;
  if (const std::string text = request.Query("limit");
      !text.empty() && (!absl::SimpleAtoi(text, &limit) || limit < 1 || limit > 100))
    return BadParam("limit", "must be from 1 to 100, not ", Quoted(text));
  const std::string order = request.Query("order");
  if (!order.empty() && order != "asc" && order != "desc")
    return BadParam("order", "must be asc or desc, not ", Quoted(order));

  std::vector<const StoredItem*> items;
  for (const StoredItem& item : std::span(response.items).first(response.inputs))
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
  return body;
}

absl::Status ServeInputItems(RouteContext& call) {
  return AnswerFromResponse(call, std::bind_front(InputItemsPage, call.request()));
}

absl::Status RefuseCompact(RouteContext& /*call*/) {
  return Failure(Reason::kUnsupported,
                 "compaction is not served; have the model write a summary, and send that");
}

absl::Status ServeCancel(RouteContext& call) {
  if (!IsBackground(call.path_argument())) {
    return Failure(
        Reason::kUnsupported,
        "only a background response can be cancelled; for another, close its connection");
  }
  CancelInBackground(call, BackgroundOf(call));
  return absl::OkStatus();
}

constexpr auto kRoutes = std::to_array<Route>({
    {"POST", "/v1/responses", ServeCreate},
    {"POST", "/v1/responses/input_tokens", ServeInputTokens},
    {"POST", "/v1/responses/compact", RefuseCompact},
    {"POST", "/v1/responses/*/cancel", ServeCancel},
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
