#pragma once

#include <memory>

#include "daemon/frontend/http/body_field.h"
#include "daemon/frontend/http/responder.h"
#include "daemon/service/resolve_model.h"

namespace drover {

// The argument of a route's handler: the request, its parsed body, and the means to respond. Valid
// only until the handler returns, so asynchronous work must keep a copy of responder().
class RouteContext {
 public:
  RouteContext(const ServiceContext& service, const Dialect& dialect, const HttpRequest& request,
               std::string path_argument, std::string key_id, Responder responder)
      : service_(service),
        dialect_(dialect),
        request_(request),
        path_argument_(std::move(path_argument)),
        key_id_(std::move(key_id)),
        responder_(std::move(responder)) {}

  absl::Status ParseBody();

  const ServiceContext& service() const { return service_; }
  const HttpRequest& request() const { return request_; }
  const Dialect& dialect() const { return dialect_; }
  // The decoded text that the `*` in the route's path stands for.
  const std::string& path_argument() const { return path_argument_; }
  const std::string& key_id() const { return key_id_; }
  const Responder& responder() const { return responder_; }
  BodyField body() { return {json_, "", record_}; }
  // Reads `model`, `priority`, `cache_salt` and `cache_prompt`.
  RequestHead Head();
  // The name of the model that `head` asks for. A failure is counted in the metrics.
  absl::StatusOr<std::string> ResolveModel(const RequestHead& head, Work work) const;
  // The first error found while reading body(). A route must check it before starting any work.
  const absl::Status& error() const { return record_.error(); }
  // The fields that the route has not read, to be reported as ignored. Call it last.
  std::vector<std::string> Ignored() const { return record_.Unread(); }

  // Returns a callback that responds with the error, or with the JSON text that `write` builds from
  // the result. That must be an object, and gets the Ignored() fields added. `write` runs on a task
  // thread.
  template <typename Result, typename Write>
  Done<Result> AnswerWith(const Write& write) const {
    return [&tasks = service_.tasks, responder = responder_, write,
            ignored = Ignored()](absl::StatusOr<Result> result) {
      if (!result.ok()) return responder.Fail(result.status());
      tasks.Post([responder, write, ignored, result = *std::move(result)] {
        responder.Reply({.body = WithIgnored(write(result), ignored)});
      });
    };
  }

  // For a route that must first wait for something. The result may be called once, on any thread.
  // It runs `step` on a task thread, as a handler with a new context for the same request.
  using Step = std::function<absl::Status(RouteContext&)>;
  std::function<void(Step)> Later() const;

  // For a route that has started work: registers `cancel` for a client disconnect, and returns OK.
  absl::Status Started(const CancelHandle& cancel) const {
    responder_.OnDisconnect(cancel);
    return absl::OkStatus();
  }

 private:
  static std::string WithIgnored(std::string object, const std::vector<std::string>& ignored);

  const ServiceContext& service_;
  const Dialect& dialect_;
  const HttpRequest& request_;
  std::string path_argument_;
  std::string key_id_;
  Responder responder_;
  OrderedJson json_;
  BodyRecord record_;
};

}  // namespace drover
