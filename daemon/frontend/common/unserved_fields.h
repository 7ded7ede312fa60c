// The fields of OpenAI's API, vLLM and llama-server that would change an answer, and that Drover
// does not implement. Each function refuses them by name, unless they have a neutral value.
#pragma once

#include "daemon/frontend/http/body_field.h"

namespace drover {

void RefuseUnservedGeneration(const BodyField& body);
void RefuseUnservedInMessage(const BodyField& message);
void RefuseUnservedEmbedding(const BodyField& body);
void RefuseUnservedReranking(const BodyField& body, bool logits);

}  // namespace drover
