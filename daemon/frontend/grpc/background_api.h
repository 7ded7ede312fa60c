#pragma once

#include <memory>

#include "daemon/background/background.h"
#include "daemon/frontend/listener/api_key_auth.h"

namespace grpc {
class Service;
}

namespace drover {

// drover.v1.BackgroundService.
std::unique_ptr<grpc::Service> MakeBackgroundApi(Background& background, const ApiKeyAuth& auth);

}  // namespace drover
