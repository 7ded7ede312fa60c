// The handlers of the Ollama dialect's routes. See Route in dialect.h for their contract.
#pragma once

#include "daemon/frontend/http/route_context.h"
#include "daemon/service/inference.h"

namespace drover {

absl::Status ServeOllamaChat(RouteContext& call);
absl::Status ServeOllamaGenerate(RouteContext& call);
absl::Status ServeOllamaEmbed(RouteContext& call);
absl::Status ServeOllamaEmbeddings(RouteContext& call);
absl::Status ServeOllamaTags(RouteContext& call);
absl::Status ServeOllamaShow(RouteContext& call);
absl::Status ServeOllamaPs(RouteContext& call);

}  // namespace drover
