// What the routes of the Responses API do for a background response.

#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "daemon/background/background.h"
#include "daemon/frontend/http/route_context.h"
#include "daemon/frontend/responses/response_request.h"

namespace drover {

using ResponsePtr = std::shared_ptr<const StoredResponse>;

// `call` must have no error.
void CreateInBackground(RouteContext& call, Background& background, ResponseRequest request,
                        bool stream);

// These take the response's id from the path.
absl::Status StreamFromBackground(RouteContext& call, Background& background);
void CancelInBackground(RouteContext& call, Background& background);
// Answers with what `body_of` returns. It runs on a task thread.
void AnswerFromBackground(
    RouteContext& call, Background& background,
    std::function<absl::StatusOr<std::string>(const StoredResponse&)> body_of);

// Reads the responses with these ids, leaves out those that do not exist, and goes on with `then`
// as a handler. Fails the request if one has not ended.
using FetchedResponses = std::map<std::string, ResponsePtr>;
absl::Status FetchFromBackground(
    RouteContext& call, Background& background, std::set<std::string> ids,
    std::function<absl::Status(RouteContext&, const FetchedResponses&)> then);

// Gives the error for a missing job the Responses API's reason.
absl::Status AsResponseError(const absl::Status& status);

}  // namespace drover
