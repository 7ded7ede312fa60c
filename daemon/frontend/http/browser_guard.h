#pragma once

#include <optional>
#include "config/settings.h"
#include "daemon/frontend/http/dialect.h"

namespace drover {

// Blocks DNS rebinding attacks, and requests from web pages other than the daemon's own and those
// in `cors_origins`. For a listed origin, adds the CORS headers and answers preflight requests.
// Returns a response if the request ends here.
std::optional<HttpResponse> GuardAgainstBrowsers(const Settings& settings, bool has_keys,
                                                 const Dialect& dialect, HttpRequest& request);

}  // namespace drover
