#pragma once

#include <string>
#include <string_view>

#include "daemon/service/capabilities.h"
#include "daemon/service/context.h"

namespace drover {

// The name of the model that a request for `work` is meant for. If `wanted` is empty, that is the
// only configured model that can do the work, or else the only stored one. Safe on any thread.
absl::StatusOr<std::string> ResolveModel(const ServiceContext& service, std::string_view wanted,
                                         Work work = Work::kLoad);

}  // namespace drover
