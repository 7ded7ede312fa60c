#pragma once

#include <string>
#include <vector>
#include "daemon/service/capabilities.h"
#include "daemon/service/request.h"

namespace drover {

// A request to a model whose engine takes and returns text, without exposing token ids.
struct TextRequest {
  wire::Generate call;
  ReplyRules rules;
  std::vector<std::string> ignored;  // The request's settings that the engine cannot apply.
};

// Refuses requests that need token ids or a grammar. `seed_given` is false if the daemon chose the
// seed.
absl::StatusOr<TextRequest> PrepareTextRequest(const GenerateRequest& request, bool seed_given,
                                               const ModelSettings& settings,
                                               const wire::ModelDescription& model,
                                               const ChatFormat& format);

}  // namespace drover
