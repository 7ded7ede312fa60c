// Reads the settings of a reply that have the same names in every dialect. Only JSON types are
// checked here, and the service checks the values.
#pragma once

#include "daemon/frontend/http/body_field.h"
#include "daemon/service/request.h"

namespace drover {

// Reads sampling and the response format, and refuses the settings that Drover cannot apply.
void ReadGeneration(const BodyField& body, v1::ChatRequest& chat);

// Adds the stop strings that are not empty.
void ReadStops(const std::vector<BodyField>& stops, v1::Sampling& sampling);

// Reads the most tokens of the reply, where -1 means no limit. If `least` is 0, a limit of 0 only
// has the prompt read.
void ReadTokenLimit(const BodyField& limit, int least, GenerateRequest& request);

// Reads `chat_template_kwargs`. The result is an object.
OrderedJson ReadTemplateArguments(const BodyField& body);

}  // namespace drover
