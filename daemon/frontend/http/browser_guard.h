#pragma once

#include <optional>
#include "config/settings.h"
#include "daemon/frontend/http/dialect.h"

namespace drover {

// Blocks requests from web pages whose origin is not in `cors_origins`, and DNS rebinding attacks.
// For an allowed origin, adds the CORS headers and answers preflight requests. Returns a response
// if the request ends here.
std::optional<HttpResponse> GuardAgainstBrowsers(const Settings& settings, bool has_keys,
                                                 const Dialect& dialect, HttpRequest& request);

}  // namespace drover
