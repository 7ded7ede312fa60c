// The operator actions behind the gRPC and HTTP endpoints. Each function is safe on any thread and
// returns at once. `done` is called later, on the event loop's thread.
#pragma once

#include "daemon/service/context.h"
#include "daemon/service/request.h"
#include "drover/v1/admin.pb.h"

namespace drover {

enum class WorkerAction { kDrain, kRestart, kRestartNow, kEnable };

void ListWorkers(const ServiceContext& service, Done<v1::ListWorkersResponse> done);
void ListLoadedModels(const ServiceContext& service, Done<v1::ListLoadedModelsResponse> done);

// Reports OK if every configured model is in service and the daemon is not stopping, or else the
// reason.
void CheckHealth(const ServiceContext& service, std::function<void(absl::Status)> done);
void Scrape(const ServiceContext& service, Done<std::string> done);
// `done` gets the model's name.
void PinModel(const ServiceContext& service, const std::string& model, bool pinned,
              Done<std::string> done);
// An empty `device` means all devices.
void ListCrashes(const ServiceContext& service, std::string device,
                 Done<v1::ListCrashesResponse> done);

void ControlWorker(const ServiceContext& service, std::string device, WorkerAction order,
                   Done<v1::Worker> done);

}  // namespace drover
