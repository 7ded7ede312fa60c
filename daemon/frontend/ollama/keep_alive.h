// The part of Ollama's requests that loads and unloads models.
#pragma once

#include <functional>

#include "daemon/frontend/http/route_context.h"

namespace drover {

// Like RouteContext::Head(), and also reads `keep_alive`. For a model that is not loaded on demand
// it stays unread, and so is reported as ignored.
RequestHead ReadOllamaHead(RouteContext& call);

// Serves a request with no input, which loads its model, or with a `keep_alive` of 0 unloads it.
// `write` is given "load" or "unload", and returns the body.
absl::Status LoadOrUnload(RouteContext& call, RequestHead head,
                          const std::function<std::string(std::string_view)>& write);

}  // namespace drover
