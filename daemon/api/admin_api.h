#pragma once

#include <memory>

#include "daemon/service/event_log.h"
#include "daemon/service/provisioner.h"

namespace grpc {
class Service;
}

namespace drover {

// drover.v1.AdminService.
std::unique_ptr<grpc::Service> MakeAdminApi(const Runtime& runtime, EventLog& events,
                                            Provisioner& provisioner);

}  // namespace drover
