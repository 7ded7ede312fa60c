#pragma once

#include <memory>
#include "daemon/frontend/http/exchange.h"
#include "daemon/frontend/openai/errors.h"
#include "daemon/frontend/openai/fields.h"
#include "daemon/service/inference.h"

namespace drover {

// One request to a route, which reads its body, starts its work, and answers once.
class HttpCall {
 public:
  HttpCall(const ServiceContext& service, const HttpRequest& request,
           std::shared_ptr<HttpExchange> exchange)
      : service_(service), request_(request), exchange_(std::move(exchange)) {}

  absl::Status ParseBody();

  const ServiceContext& service() const { return service_; }
  const HttpRequest& request() const { return request_; }
  const std::shared_ptr<HttpExchange>& exchange() const { return exchange_; }
  BodyField body() { return {json_, "", error_}; }
  RequestHead Head() { return {request_.id, body()["model"].Text(), /*over_http=*/true}; }
  // The first thing that was wrong with the body. A route checks it before it starts any work.
  const absl::Status& error() const { return error_; }

  // Answers with the failure, or with the JSON text that `write` makes of the result, off the loop.
  template <typename Result, typename Write>
  Done<Result> AnswerWith(const Write& write) const {
    return [&tasks = service_.tasks, exchange = exchange_, write](absl::StatusOr<Result> result) {
      if (!result.ok()) return exchange->Reply(ErrorResponse(result.status()));
      tasks.Post([exchange, write, result = *std::move(result)] {
        exchange->Reply({.body = write(result)});
      });
    };
  }

  absl::Status Started(const CancelHandle& cancel) const {
    exchange_->OnDisconnect(cancel);
    return absl::OkStatus();
  }

 private:
  const ServiceContext& service_;
  const HttpRequest& request_;
  std::shared_ptr<HttpExchange> exchange_;
  OrderedJson json_;
  absl::Status error_;
};

// The routes. One that returns a failure has started nothing, and that failure is its answer.
absl::Status ServeChat(HttpCall& call);
absl::Status ServeCompletions(HttpCall& call);
absl::Status ServeEmbeddings(HttpCall& call);
absl::Status ServeRerank(HttpCall& call);
absl::Status ServeDecide(HttpCall& call);
absl::Status ServeBridge(HttpCall& call);
absl::Status ServeTokenize(HttpCall& call);
absl::Status ServeDetokenize(HttpCall& call);
absl::Status ServeModels(HttpCall& call);
absl::Status ServeModel(HttpCall& call);
absl::Status ServeHealth(HttpCall& call);
absl::Status ServeLiveness(HttpCall& call);
absl::Status ServeWorkers(HttpCall& call);
absl::Status ServeMetrics(HttpCall& call);

}  // namespace drover
