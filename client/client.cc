#include "drover/client.h"

#include <grpcpp/grpcpp.h>

#include <cstdlib>

#include <fstream>
#include <sstream>
#include "drover/v1/admin.grpc.pb.h"
#include "drover/v1/background.grpc.pb.h"
#include "drover/v1/inference.grpc.pb.h"
#include "reconnector.h"
#include "rpc.h"

namespace drover {
namespace {

using Inference = v1::InferenceService::Stub;
using Background = v1::BackgroundService::Stub;
using Admin = v1::AdminService::Stub;

// The CA certificates to trust, as PEM. An empty result falls back to gRPC's default, whose path
// may be that of the system it was built on.
std::string TrustedBy(const Credentials& credentials) {
  if (!credentials.trusted_certificates.empty()) return credentials.trusted_certificates;
  const char* named = std::getenv("SSL_CERT_FILE");
  std::ostringstream text;
  text << std::ifstream(named != nullptr ? named : "/etc/ssl/certs/ca-certificates.crt").rdbuf();
  return text.str();
}

}  // namespace

void Canceller::Cancel() {
  const std::scoped_lock lock(mutex_);
  cancelled_ = true;
  if (call_ != nullptr) call_->TryCancel();
}

Client::Client(std::string address, const Credentials& credentials)
    : address_(std::move(address)), api_key_(credentials.api_key) {
  if (const char* key = std::getenv("DROVER_API_KEY"); key != nullptr && api_key_.empty())
    api_key_ = key;
  const char* named = std::getenv("DROVER_SERVER");
  if (address_.empty()) address_ = named != nullptr && *named != 0 ? named : "127.0.0.1:50051";
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(256 << 20);
  // With keepalive pings, a call to a frozen or vanished daemon fails within 90 seconds.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2'000);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  if (address_.starts_with("127.") || address_.starts_with("localhost:") ||
      address_.starts_with("[::1]") || address_.starts_with("unix:")) {
    // A proxy from the environment cannot reach this machine's loopback.
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    // This is gRPC's timeout for connecting. systemd holds a connection while the daemon restarts,
    // which may take a whole drain.
    arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 90'000);
  }
  const bool tls = credentials.tls || !credentials.trusted_certificates.empty() ||
                   !credentials.certificate.empty();
  channel_ = grpc::CreateCustomChannel(
      address_,
      tls ? grpc::SslCredentials(
                {TrustedBy(credentials), credentials.private_key, credentials.certificate})
          : grpc::InsecureChannelCredentials(),
      arguments);
}

Client::Client(std::shared_ptr<grpc::Channel> channel, std::string api_key)
    : address_("the channel's address"),
      channel_(std::move(channel)),
      api_key_(std::move(api_key)) {}

absl::StatusOr<v1::ChatResponse> Client::Chat(const v1::ChatRequest& request,
                                              const CallOptions& options) const {
  return Reconnector(*this, options).Unary(&Inference::Chat, request);
}

absl::Status Client::StreamChat(const v1::StreamChatRequest& request,
                                const OnMessage<v1::StreamChatResponse>& on_message,
                                const CallOptions& options) const {
  return Reconnector(*this, options).Reply(&Inference::StreamChat, request, on_message);
}

absl::StatusOr<v1::CompleteResponse> Client::Complete(const v1::CompleteRequest& request,
                                                      const CallOptions& options) const {
  return Reconnector(*this, options).Unary(&Inference::Complete, request);
}

absl::Status Client::StreamComplete(const v1::StreamCompleteRequest& request,
                                    const OnMessage<v1::StreamCompleteResponse>& on_message,
                                    const CallOptions& options) const {
  return Reconnector(*this, options).Reply(&Inference::StreamComplete, request, on_message);
}

absl::StatusOr<v1::EmbedResponse> Client::Embed(const v1::EmbedRequest& request,
                                                const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Inference::Embed, request);
}

absl::StatusOr<v1::RerankResponse> Client::Rerank(const v1::RerankRequest& request,
                                                  const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Inference::Rerank, request);
}

absl::StatusOr<v1::DecideResponse> Client::Decide(const v1::DecideRequest& request,
                                                  const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Inference::Decide, request);
}

absl::StatusOr<v1::BridgeResponse> Client::Bridge(const v1::BridgeRequest& request,
                                                  const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Inference::Bridge, request);
}

absl::StatusOr<v1::RenderResponse> Client::Render(const v1::RenderRequest& request,
                                                  const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Inference::Render, request);
}

absl::StatusOr<v1::TokenizeResponse> Client::Tokenize(const v1::TokenizeRequest& request,
                                                      const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Inference::Tokenize, request);
}

absl::StatusOr<v1::DetokenizeResponse> Client::Detokenize(const v1::DetokenizeRequest& request,
                                                          const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Inference::Detokenize, request);
}

absl::StatusOr<v1::ListModelsResponse> Client::ListModels(const v1::ListModelsRequest& request,
                                                          const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Inference::ListModels, request);
}

absl::StatusOr<v1::ShowModelResponse> Client::ShowModel(const v1::ShowModelRequest& request,
                                                        const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Inference::ShowModel, request);
}

absl::StatusOr<v1::SubmitJobResponse> Client::SubmitJob(const v1::SubmitJobRequest& request,
                                                        const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Background::SubmitJob, request);
}

absl::StatusOr<v1::GetJobResponse> Client::GetJob(const v1::GetJobRequest& request,
                                                  const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Background::GetJob, request);
}

absl::StatusOr<v1::CancelJobResponse> Client::CancelJob(const v1::CancelJobRequest& request,
                                                        const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Background::CancelJob, request);
}

absl::StatusOr<v1::DeleteJobResponse> Client::DeleteJob(const v1::DeleteJobRequest& request,
                                                        const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Background::DeleteJob, request);
}

absl::StatusOr<v1::ListJobsResponse> Client::ListJobs(const v1::ListJobsRequest& request,
                                                      const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Background::ListJobs, request);
}

absl::Status Client::WatchJob(const v1::WatchJobRequest& request,
                              const OnMessage<v1::WatchJobResponse>& on_message,
                              const CallOptions& options) const {
  v1::WatchJobRequest rest = request;
  return Reconnector(*this, options)
      .Stream(&Background::WatchJob, rest, on_message, [&](const v1::WatchJobResponse& response) {
        rest.set_from_sequence(response.sequence() + 1);
        return response.has_job() ? Reconnector::StreamState::kComplete
                                  : Reconnector::StreamState::kResumable;
      });
}

absl::StatusOr<v1::ListWorkersResponse> Client::ListWorkers(const v1::ListWorkersRequest& request,
                                                            const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Admin::ListWorkers, request);
}

absl::StatusOr<v1::ListStoredModelsResponse> Client::ListStoredModels(
    const v1::ListStoredModelsRequest& request, const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Admin::ListStoredModels, request);
}

absl::StatusOr<v1::ListLoadedModelsResponse> Client::ListLoadedModels(
    const v1::ListLoadedModelsRequest& request, const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Admin::ListLoadedModels, request);
}

absl::Status Client::WatchEvents(const v1::WatchEventsRequest& request,
                                 const OnMessage<v1::WatchEventsResponse>& on_message,
                                 const CallOptions& options) const {
  return Rpc(*this, options).Stream(&Admin::WatchEvents, request, on_message);
}

absl::StatusOr<v1::ListCrashesResponse> Client::ListCrashes(const v1::ListCrashesRequest& request,
                                                            const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Admin::ListCrashes, request);
}

absl::StatusOr<v1::DrainWorkerResponse> Client::DrainWorker(const v1::DrainWorkerRequest& request,
                                                            const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Admin::DrainWorker, request);
}

absl::StatusOr<v1::RestartWorkerResponse> Client::RestartWorker(
    const v1::RestartWorkerRequest& request, const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Admin::RestartWorker, request);
}

absl::StatusOr<v1::EnableWorkerResponse> Client::EnableWorker(
    const v1::EnableWorkerRequest& request, const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Admin::EnableWorker, request);
}

absl::StatusOr<v1::RemoveModelResponse> Client::RemoveModel(const v1::RemoveModelRequest& request,
                                                            const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Admin::RemoveModel, request);
}

absl::StatusOr<v1::LoadModelResponse> Client::LoadModel(const v1::LoadModelRequest& request,
                                                        const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Admin::LoadModel, request);
}

absl::StatusOr<v1::UnloadModelResponse> Client::UnloadModel(const v1::UnloadModelRequest& request,
                                                            const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Admin::UnloadModel, request);
}

absl::StatusOr<v1::ReloadResponse> Client::Reload(const v1::ReloadRequest& request,
                                                  const CallOptions& options) const {
  return Rpc(*this, options).Unary(&Admin::Reload, request);
}

absl::Status Client::PullModel(const v1::PullModelRequest& request,
                               const OnMessage<v1::PullModelResponse>& on_message,
                               const CallOptions& options) const {
  return Rpc(*this, options).Stream(&Admin::PullModel, request, on_message);
}

}  // namespace drover
