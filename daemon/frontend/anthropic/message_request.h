#pragma once

#include "daemon/frontend/http/body_field.h"
#include "daemon/service/request.h"

namespace drover {

// Translates a request of Anthropic's Messages API, except for `max_tokens` and `stream`.
GenerateRequest ReadMessageRequest(const BodyField& body, RequestHead head);

}  // namespace drover
