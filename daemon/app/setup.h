#pragma once

#include <vector>

#include "config/settings.h"
#include "daemon/frontend/listener/api_key_auth.h"

namespace drover {

// The settings, and the keys that they name. Its certificates have been checked.
struct Setup {
  Settings settings;
  std::vector<ApiKeyAuth::Key> keys;
};

}  // namespace drover
