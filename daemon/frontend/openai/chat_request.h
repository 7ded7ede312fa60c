// From OpenAI's requests to ours. Only types are checked here; the service checks the values.
#pragma once

#include "daemon/frontend/http/body_field.h"
#include "daemon/service/request.h"

namespace drover {

// What chat and completions share: sampling, the response format, and `return_token_ids`.
void ReadGeneration(const BodyField& body, v1::ChatRequest& request);

// All of a chat request.
GenerateRequest ReadChat(const BodyField& body, RequestHead head);

}  // namespace drover
