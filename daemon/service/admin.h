// What the APIs call for operators. Each function is safe on any thread and returns at once.
#pragma once

#include "daemon/service/flow.h"
#include "drover/v1/admin.pb.h"

namespace drover {

enum class WorkerOrder { kDrain, kRestart, kRestartNow, kEnable };

void ListWorkers(const Runtime& runtime, Done<v1::ListWorkersResponse> done);

// OK if every model is in service, and the daemon is not stopping; otherwise why not.
void CheckHealth(const Runtime& runtime, std::function<void(absl::Status)> done);
void Scrape(const Runtime& runtime, Done<std::string> done);
// `done` gets the model's name.
void PinModel(const Runtime& runtime, const std::string& model, bool pinned,
              Done<std::string> done);
// An empty `device` means all.
void ListCrashes(const Runtime& runtime, std::string device, Done<v1::ListCrashesResponse> done);

void OrderWorker(const Runtime& runtime, std::string device, WorkerOrder order,
                 Done<v1::Worker> done);

}  // namespace drover
