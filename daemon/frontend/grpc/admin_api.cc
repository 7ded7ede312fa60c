#include "daemon/frontend/grpc/admin_api.h"

#include "daemon/frontend/grpc/reactors.h"
#include "daemon/service/admin.h"
#include "drover/v1/admin.grpc.pb.h"
#include "lib/text/utf8.h"

namespace drover {
namespace {

constexpr size_t kAdminStreamBuffer = size_t{1} << 20;

// A client that has fallen behind needs only the latest progress of each step.
std::optional<size_t> MergeProgress(v1::PullModelResponse& first, v1::PullModelResponse& second) {
  if (first.step() != second.step()) return std::nullopt;
  first = second;
  return 0;
}

class AdminApi final : public v1::AdminService::CallbackService {
 public:
  using Context = grpc::CallbackServerContext;

  AdminApi(const ServiceContext& service, const ApiKeyAuth& auth, AdminParts parts)
      : service_(service),
        auth_(auth),
        events_(parts.events),
        store_(parts.store),
        reload_(std::move(parts.reload)) {}

  grpc::ServerUnaryReactor* ListWorkers(Context* context, const v1::ListWorkersRequest* /*request*/,
                                        v1::ListWorkersResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kMonitor)) return refusal;
    return AnswerWith(context, response,
                      [&](const auto& done) { drover::ListWorkers(service_, done); });
  }

  grpc::ServerUnaryReactor* ListStoredModels(Context* context,
                                             const v1::ListStoredModelsRequest* /*request*/,
                                             v1::ListStoredModelsResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kMonitor)) return refusal;
    return AnswerWith(context, response, [&](const auto& done) { store_.List(done); });
  }

  grpc::ServerUnaryReactor* ListLoadedModels(Context* context,
                                             const v1::ListLoadedModelsRequest* /*request*/,
                                             v1::ListLoadedModelsResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kMonitor)) return refusal;
    return AnswerWith(context, response,
                      [&](const auto& done) { drover::ListLoadedModels(service_, done); });
  }

  grpc::ServerUnaryReactor* ListCrashes(Context* context, const v1::ListCrashesRequest* request,
                                        v1::ListCrashesResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kMonitor)) return refusal;
    return AnswerWith(context, response, [&](const auto& done) {
      drover::ListCrashes(service_, request->device(), done);
    });
  }

  grpc::ServerUnaryReactor* DrainWorker(Context* context, const v1::DrainWorkerRequest* request,
                                        v1::DrainWorkerResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kAdmin)) return refusal;
    return Order(context, request->device(), WorkerAction::kDrain, response->mutable_worker());
  }

  grpc::ServerUnaryReactor* RestartWorker(Context* context, const v1::RestartWorkerRequest* request,
                                          v1::RestartWorkerResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kAdmin)) return refusal;
    return Order(context, request->device(),
                 request->now() ? WorkerAction::kRestartNow : WorkerAction::kRestart,
                 response->mutable_worker());
  }

  grpc::ServerUnaryReactor* EnableWorker(Context* context, const v1::EnableWorkerRequest* request,
                                         v1::EnableWorkerResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kAdmin)) return refusal;
    return Order(context, request->device(), WorkerAction::kEnable, response->mutable_worker());
  }

  grpc::ServerWriteReactor<v1::WatchEventsResponse>* WatchEvents(
      Context* context, const v1::WatchEventsRequest* request) override {
    if (auto* refusal = Refusal<v1::WatchEventsResponse>(auth_, context, kMonitor)) return refusal;
    const auto call = StreamReactor<v1::WatchEventsResponse>::Open(context, kAdminStreamBuffer);
    const auto on_event = [call](const v1::Event& event) {
      v1::WatchEventsResponse response;
      *response.mutable_event() = event;
      return call->Send(std::move(response));
    };
    call->SetCancelHandle(events_.Watch(
        request->recent(), {on_event, [call](const absl::Status& status) { call->End(status); }}));
    return call.get();
  }

  grpc::ServerWriteReactor<v1::PullModelResponse>* PullModel(
      Context* context, const v1::PullModelRequest* request) override {
    if (auto* refusal = Refusal<v1::PullModelResponse>(auth_, context, kAdmin)) return refusal;
    const auto call =
        StreamReactor<v1::PullModelResponse>::Open(context, kAdminStreamBuffer, MergeProgress);
    const auto on_progress = [call](std::string_view step, uint64_t done, uint64_t total) {
      v1::PullModelResponse response;
      response.set_step(ToValidUtf8(step));
      response.set_done_bytes(done);
      response.set_total_bytes(total);
      call->Send(std::move(response));
    };
    const auto on_done = [call](const absl::StatusOr<Pulled>& pulled) {
      if (!pulled.ok()) return call->End(pulled.status());
      v1::PullModelResponse response;
      response.set_path(ToValidUtf8(pulled->path));
      response.set_model(pulled->model);
      call->Send(std::move(response));
      call->End(absl::OkStatus());
    };
    call->SetCancelHandle(store_.Pull(request->reference(), on_progress, on_done));
    return call.get();
  }

  grpc::ServerUnaryReactor* RemoveModel(Context* context, const v1::RemoveModelRequest* request,
                                        v1::RemoveModelResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kAdmin)) return refusal;
    return Answer<uint64_t>(
        context,
        [&](UnaryReactor& /*call*/, const auto& done) {
          store_.Remove(request->reference(), done);
        },
        [response](const std::string& /*id*/, uint64_t bytes) {
          response->set_freed_bytes(bytes);
        });
  }

  grpc::ServerUnaryReactor* LoadModel(Context* context, const v1::LoadModelRequest* request,
                                      v1::LoadModelResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kAdmin)) return refusal;
    return Pin(context, request->model(), true, response->mutable_model());
  }

  grpc::ServerUnaryReactor* UnloadModel(Context* context, const v1::UnloadModelRequest* request,
                                        v1::UnloadModelResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kAdmin)) return refusal;
    return Pin(context, request->model(), false, response->mutable_model());
  }

  grpc::ServerUnaryReactor* Reload(Context* context, const v1::ReloadRequest* /*request*/,
                                   v1::ReloadResponse* response) override {
    if (auto* refusal = Refusal(auth_, context, kAdmin)) return refusal;
    const absl::Duration patience = absl::FromChrono(context->deadline()) - absl::Now();
    return AnswerWith(context, response, std::bind_front(reload_, patience));
  }

 private:
  grpc::ServerUnaryReactor* Pin(Context* context, const std::string& model, bool pinned,
                                std::string* name) {
    return AnswerWith(context, name,
                      [&](const auto& done) { PinModel(service_, model, pinned, done); });
  }

  grpc::ServerUnaryReactor* Order(Context* context, const std::string& device, WorkerAction order,
                                  v1::Worker* worker) {
    return AnswerWith(context, worker,
                      [&](const auto& done) { ControlWorker(service_, device, order, done); });
  }

  ServiceContext service_;
  const ApiKeyAuth& auth_;
  EventLog& events_;
  StoreAdmin& store_;
  decltype(AdminParts::reload) reload_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeAdminApi(const ServiceContext& service, const ApiKeyAuth& auth,
                                            AdminParts parts) {
  return std::make_unique<AdminApi>(service, auth, std::move(parts));
}

}  // namespace drover
