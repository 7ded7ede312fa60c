#pragma once

#include <atomic>
#include <memory>

#include "daemon/frontend/listener/api_key_auth.h"
#include "daemon/service/flow.h"

namespace grpc {
class Service;
}

namespace drover {

// Implements drover.v1.InferenceService. It keeps `open_replies` at the number of replies that have
// not yet been fully delivered.
std::unique_ptr<grpc::Service> MakeInferenceApi(const ServiceContext& service,
                                                const ApiKeyAuth& auth,
                                                std::atomic<int>& open_replies);

}  // namespace drover
