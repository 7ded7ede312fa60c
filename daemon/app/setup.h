#pragma once

#include <vector>

#include "config/settings.h"
#include "daemon/frontend/listener/api_key_auth.h"

namespace drover {

// The settings, and the API keys from their keys file. The TLS certificates have been validated.
struct Setup {
  Settings settings;
  std::vector<ApiKeyAuth::Key> keys;
};

}  // namespace drover
