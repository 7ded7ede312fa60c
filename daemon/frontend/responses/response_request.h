#pragma once

#include "daemon/frontend/http/route_context.h"
#include "daemon/frontend/responses/response_store.h"
#include "daemon/frontend/responses/response_tools.h"

namespace drover {

// The start of the id of a background response.
inline constexpr std::string_view kBackgroundIdPrefix = "resp_bg";

// A request of the Responses API, translated.
struct ResponseRequest {
  GenerateRequest request;
  ResponseTools tools;
  StoredResponse response;  // With its id and its input.
  OrderedJson settings;     // The request's fields that the response repeats.
  bool background = false;
};

// `previous` is the response that `previous_response_id` names, or null. Errors are recorded in
// `call`.
ResponseRequest ReadResponseRequest(RouteContext& call, const ResponseFinder& find,
                                    const StoredResponse* previous);

}  // namespace drover
