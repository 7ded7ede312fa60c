#pragma once

#include <optional>
#include "config/settings.h"
#include "daemon/frontend/http/dialect.h"

namespace drover {

// Keeps web pages from calling the daemon, unless the settings name them, and answers the CORS
// questions of those that they do. Returns the response if the request ends here.
std::optional<HttpResponse> GuardAgainstBrowsers(const Settings& settings, bool has_keys,
                                                 const Dialect& dialect, HttpRequest& request);

}  // namespace drover
