#pragma once

#include <memory>

#include "daemon/frontend/listener/api_key_auth.h"
#include "daemon/service/event_log.h"
#include "daemon/service/provisioner.h"

namespace grpc {
class Service;
}

namespace drover {

struct AdminParts {
  EventLog& events;
  Provisioner& provisioner;
  std::function<absl::StatusOr<v1::ReloadResponse>()> reload;  // It blocks.
};

// drover.v1.AdminService.
std::unique_ptr<grpc::Service> MakeAdminApi(const ServiceContext& service, const ApiKeyAuth& auth,
                                            AdminParts parts);

}  // namespace drover
