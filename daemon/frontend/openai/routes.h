// The handlers of the OpenAI dialect's routes. See Route in dialect.h for their contract.
#pragma once

#include "daemon/frontend/http/route_context.h"
#include "daemon/service/inference.h"

namespace drover {

absl::Status ServeChat(RouteContext& call);
absl::Status ServeCompletions(RouteContext& call);
absl::Status ServeEmbeddings(RouteContext& call);
absl::Status ServeRerank(RouteContext& call);
absl::Status ServeCohereRerank(RouteContext& call);
absl::Status ServeDecide(RouteContext& call);
absl::Status ServeBridge(RouteContext& call);
absl::Status ServeTokenize(RouteContext& call);
absl::Status ServeDetokenize(RouteContext& call);
absl::Status ServeModels(RouteContext& call);
absl::Status ServeModel(RouteContext& call);
absl::Status ServeHealth(RouteContext& call);
absl::Status ServeLiveness(RouteContext& call);
absl::Status ServeWorkers(RouteContext& call);
absl::Status ServeEvents(RouteContext& call);
absl::Status ServeCrashes(RouteContext& call);
absl::Status ServeMetrics(RouteContext& call);

}  // namespace drover
