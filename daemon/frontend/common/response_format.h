#pragma once

#include "daemon/frontend/http/body_field.h"
#include "drover/v1/generation.pb.h"

namespace drover {

// Reads OpenAI's `response_format`, llama-server's `json_schema` and `grammar`, and vLLM's
// `structured_outputs` and `guided_*` fields. A body may have only one of them.
v1::ResponseFormat ReadResponseFormat(const BodyField& body);

}  // namespace drover
