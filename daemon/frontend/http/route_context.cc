#include "daemon/frontend/http/route_context.h"

#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {

absl::Status RouteContext::ParseBody() {
  if (const std::string_view coding = request_.Header("content-encoding");
      !coding.empty() && coding != "identity") {
    return Failure(Reason::kInvalidArgument,
                   "the body may not be compressed, and its Content-Encoding is ", Quoted(coding));
  }
  ASSIGN_OR_RETURN(json_, ParseObject(request_.body, "the body"));
  return absl::OkStatus();
}

std::function<void(RouteContext::Step)> RouteContext::Later() const {
  return
      [&service = service_, &dialect = dialect_, request = std::make_shared<HttpRequest>(request_),
       argument = path_argument_, key = key_id_, responder = responder_](Step step) {
        service.tasks.Post([=, &service, &dialect, step = std::move(step)] {
          RouteContext call(service, dialect, *request, argument, key, responder);
          absl::Status status = call.ParseBody();
          if (status.ok()) status = step(call);
          if (!status.ok()) responder.Fail(status);
        });
      };
}

RequestHead RouteContext::Head() {
  RequestHead head{request_.id,
                   body()["model"].Text(),
                   &dialect_.names(),
                   {.key = key_id_, .priority = body()["priority"].Int().value_or(0)}};
  head.cache.set_salt(body()["cache_salt"].Text());
  head.cache.set_off(!body()["cache_prompt"].Bool().value_or(true));
  return head;
}

absl::StatusOr<std::string> RouteContext::ResolveModel(const RequestHead& head, Work work) const {
  absl::StatusOr<std::string> model = drover::ResolveModel(service_, head.model, work);
  if (!model.ok()) service_.metrics.OnRequest("", model.status(), absl::ZeroDuration());
  return model;
}

std::string RouteContext::WithIgnored(std::string object, const std::vector<std::string>& ignored) {
  if (!ignored.empty())
    object.insert(object.rfind('}'), R"(,"drover":)" + Dump({{"ignored", ignored}}));
  return object;
}

}  // namespace drover
