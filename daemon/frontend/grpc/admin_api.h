#pragma once

#include <memory>

#include "daemon/frontend/listener/api_key_auth.h"
#include "daemon/service/context.h"
#include "daemon/service/event_log.h"
#include "daemon/service/store_admin.h"

namespace grpc {
class Service;
}

namespace drover {

struct AdminParts {
  EventLog& events;
  StoreAdmin& store;
  std::function<void(Done<v1::ReloadResponse>)> reload;  // Must not block.
};

// drover.v1.AdminService.
std::unique_ptr<grpc::Service> MakeAdminApi(const ServiceContext& service, const ApiKeyAuth& auth,
                                            AdminParts parts);

}  // namespace drover
