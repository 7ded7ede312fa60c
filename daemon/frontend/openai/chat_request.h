// Translates OpenAI requests into Drover's. Only JSON types are checked here, and the service
// checks the values.
#pragma once

#include "daemon/frontend/http/body_field.h"
#include "daemon/service/request.h"

namespace drover {

// Reads the fields that chat and completions share: sampling, the token limit, the response format
// and `return_token_ids`. `least_tokens` is the lowest limit that is valid.
void ReadSharedFields(const BodyField& body, int least_tokens, GenerateRequest& request);

// Reads a whole chat request.
GenerateRequest ReadChat(const BodyField& body, RequestHead head);

}  // namespace drover
