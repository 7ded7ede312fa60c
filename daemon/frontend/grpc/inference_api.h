#pragma once

#include <atomic>
#include <memory>

#include "daemon/frontend/listener/api_key_auth.h"
#include "daemon/service/flow.h"

namespace grpc {
class Service;
}

namespace drover {

// drover.v1.InferenceService. `open_replies` counts replies that their clients do not have yet.
std::unique_ptr<grpc::Service> MakeInferenceApi(const ServiceContext& service,
                                                const ApiKeyAuth& auth,
                                                std::atomic<int>& open_replies);

}  // namespace drover
