// What a request gets from its model. The request's own values come first, then the config's, and
// then those of the model's makers.
#pragma once

#include <optional>

#include "config/sampling.h"
#include "config/settings.h"
#include "daemon/service/request.h"

namespace drover {

// Nothing if the model's file has no value, or one that is out of range.
std::optional<double> RecommendedValue(const SamplingField& field,
                                       const wire::ModelDescription& model);

// Fills in the sampling settings, the system prompt and the template arguments.
absl::Status AddModelDefaults(const ModelSettings& settings, const wire::ModelDescription& model,
                              GenerateRequest& request);

}  // namespace drover
