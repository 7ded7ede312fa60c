#include "daemon/frontend/responses/background_routes.h"

#include "absl/strings/numbers.h"
#include "daemon/background/job_request.h"
#include "daemon/frontend/common/reply_json.h"
#include "daemon/frontend/responses/background_response.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

constexpr size_t kMaxFetched = 64;

// Sends a response's events to one client. Closing the connection leaves the job running.
class EventStream : public std::enable_shared_from_this<EventStream> {
 public:
  EventStream(const Dialect& dialect, Responder responder, int64_t skipped_through)
      : dialect_(dialect), responder_(std::move(responder)), skipped_through_(skipped_through) {}

  void Watch(Background& background, const std::string& key, const std::string& id) {
    const std::shared_ptr<EventStream> stream = shared_from_this();
    responder_.OnDisconnect(background.Watch(
        key, id, 0,
        {.on_begin = std::bind_front(&EventStream::Begin, stream),
         .keeps_up = [stream] { return stream->responder_.KeepsUp(); },
         .on_part = std::bind_front(&EventStream::OnPart, stream),
         .on_silence = [stream] { stream->responder_.Stream(kKeepAliveComment, /*last=*/false); },
         .on_end = std::bind_front(&EventStream::OnEnd, stream)}));
  }

  // Sends the first events, which have the response's id, unless they have been sent.
  absl::Status Begin(const v1::Job& job, const std::string& dialect_state) {
    if (response_.ok()) return absl::OkStatus();
    response_ = BackgroundResponse::Of(job, dialect_state, skipped_through_);
    if (response_.ok()) responder_.Stream(response_->FirstEvents(), /*last=*/false);
    return response_.status();
  }

 private:
  void OnPart(const v1::Job& job, uint64_t /*sequence*/, const v1::StreamChatResponse& part) {
    responder_.Stream(response_->Events(job, part), /*last=*/false);
  }

  void OnEnd(const absl::StatusOr<v1::Job>& job) {
    const absl::Status status = AsResponseError(job.status());
    if (!response_.ok()) return responder_.Fail(status);
    if (job.ok()) {
      responder_.Stream(response_->LastEvents(*job), /*last=*/true);
      return;
    }
    // Only this stream has failed, so the event has no sequence number.
    OrderedJson event = OrderedJson::parse(dialect_.ErrorBody(ToHttpError(status)));
    const OrderedJson error = event["error"];
    event.update({{"type", "error"}, {"code", error["code"]}, {"message", error["message"]}});
    responder_.Stream(NamedEvent("error", Dump(event)), /*last=*/true);
  }

  const Dialect& dialect_;
  Responder responder_;
  int64_t skipped_through_;
  absl::StatusOr<BackgroundResponse> response_;
};

// Formats the view on a task thread, since the journal's thread has other jobs to serve.
Done<JobView> AnswerWithView(
    const RouteContext& call,
    std::function<absl::StatusOr<std::string>(const StoredResponse&)> body_of) {
  return [&tasks = call.service().tasks, responder = call.responder(),
          body_of = std::move(body_of)](absl::StatusOr<JobView> view) {
    if (!view.ok()) return responder.Fail(AsResponseError(view.status()));
    tasks.Post([responder, body_of, view = *std::move(view)] {
      const absl::StatusOr<ResponsePtr> response = BackgroundResponse::Whole(view);
      absl::StatusOr<std::string> body = response.ok() ? body_of(**response) : response.status();
      if (!body.ok()) return responder.Fail(body.status());
      responder.Reply({.body = *std::move(body)});
    });
  };
}

struct Fetch {
  Background& background;
  std::string key;
  std::set<std::string> ids;
  std::function<void(RouteContext::Step)> later;
  std::function<absl::Status(RouteContext&, const FetchedResponses&)> then;
  std::vector<JobView> views;
  uint64_t bytes_left;
};

absl::Status FinishFetch(const Fetch& fetch, RouteContext& call) {
  FetchedResponses responses;
  for (const JobView& view : fetch.views) {
    if (!HasEnded(view.job)) {
      return Failure(Reason::kInvalidArgument, "the background response ", Quoted(view.job.id()),
                     " has not ended yet, so a request cannot build on it");
    }
    ASSIGN_OR_RETURN(responses[view.job.id()], BackgroundResponse::Whole(view));
  }
  return fetch.then(call, responses);
}

void FetchNext(const std::shared_ptr<Fetch>& fetch) {
  if (fetch->ids.empty())
    return fetch->later([fetch](RouteContext& call) { return FinishFetch(*fetch, call); });
  const std::string id = fetch->ids.extract(fetch->ids.begin()).value();
  fetch->background.Get(fetch->key, id, [fetch](absl::StatusOr<JobView> view) {
    if (view.ok() && view->dialect_state.size() > fetch->bytes_left)
      view = BadParam("input", "refers to background responses that are too large together");
    if (view.ok()) {
      fetch->bytes_left -= view->dialect_state.size();
      fetch->views.push_back(*std::move(view));
    } else if (!Is(view.status(), Reason::kJobNotFound)) {
      return fetch->later([status = view.status()](RouteContext& /*call*/) { return status; });
    }
    FetchNext(fetch);
  });
}

}  // namespace

absl::Status AsResponseError(const absl::Status& status) {
  return Is(status, Reason::kJobNotFound) ? Failure(Reason::kResponseNotFound, status.message())
                                          : status;
}

void CreateInBackground(RouteContext& call, Background& background, ResponseRequest request,
                        bool stream) {
  const std::string state = DialectStateOf(request, call.Ignored());
  RequestHead& head = request.request.head;
  head.id = request.response.id;
  if (!call.body()["priority"]) head.claim.priority = kBackgroundPriority;
  background.Submit(std::move(request.request), state,
                    [&background, &dialect = call.dialect(), responder = call.responder(),
                     key = call.key_id(), answer = AnswerWithView(call, &StoredResponse::body),
                     state, stream](const absl::StatusOr<v1::Job>& job) {
                      if (!job.ok()) return responder.Fail(job.status());
                      if (!stream) return answer(JobView{*job, state});
                      // The job exists, so the client gets its id even if the watch is refused.
                      // After an HTTP error, an SDK would submit the job again.
                      const auto events = std::make_shared<EventStream>(dialect, responder, -1);
                      if (const absl::Status begun = events->Begin(*job, state); !begun.ok())
                        return responder.Fail(begun);
                      events->Watch(background, key, job->id());
                    });
}

absl::Status StreamFromBackground(RouteContext& call, Background& background) {
  int64_t after = -1;
  if (const std::string text = call.request().Query("starting_after");
      !text.empty() && (!absl::SimpleAtoi(text, &after) || after < -1))
    return BadParam("starting_after", "must be an event's sequence number, not ", Quoted(text));
  std::make_shared<EventStream>(call.dialect(), call.responder(), after)
      ->Watch(background, call.key_id(), call.path_argument());
  return absl::OkStatus();
}

void CancelInBackground(RouteContext& call, Background& background) {
  background.Cancel(call.key_id(), call.path_argument(),
                    AnswerWithView(call, &StoredResponse::body));
}

void AnswerFromBackground(
    RouteContext& call, Background& background,
    std::function<absl::StatusOr<std::string>(const StoredResponse&)> body_of) {
  background.Get(call.key_id(), call.path_argument(), AnswerWithView(call, std::move(body_of)));
}

absl::Status FetchFromBackground(
    RouteContext& call, Background& background, std::set<std::string> ids,
    std::function<absl::Status(RouteContext&, const FetchedResponses&)> then) {
  if (ids.size() > kMaxFetched)
    return BadParam("input", "refers to more than ", kMaxFetched, " background responses");
  FetchNext(std::make_shared<Fetch>(
      Fetch{.background = background,
            .key = call.key_id(),
            .ids = std::move(ids),
            .later = call.Later(),
            .then = std::move(then),
            .bytes_left = 8 * call.service().settings.Get()->limits.request_size}));
  return absl::OkStatus();
}

}  // namespace drover
