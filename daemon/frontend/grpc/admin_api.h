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
  // Must not block. Its first argument is how long the caller can wait.
  std::function<void(absl::Duration, Done<v1::ReloadResponse>)> reload;
};

// drover.v1.AdminService.
std::unique_ptr<grpc::Service> MakeAdminApi(const ServiceContext& service, const ApiKeyAuth& auth,
                                            AdminParts parts);

}  // namespace drover
