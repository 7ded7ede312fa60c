// A blocking client for a Drover daemon.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "drover/v1/admin.pb.h"
#include "drover/v1/background.pb.h"
#include "drover/v1/inference.pb.h"

namespace grpc {
class Channel;
class ClientContext;
}  // namespace grpc

namespace drover {

// The details of a failed call, beyond its status code and message.
struct ErrorDetails {
  std::string reason;  // Such as "QUEUE_FULL". Empty if the failure came from gRPC itself.
  std::string request_id;
  bool retryable = false;
  std::optional<absl::Duration> retry_after;
  std::string param;  // The request field at fault, if any.
};

ErrorDetails DetailsOf(const absl::Status& status);

// Cancels one call at a time, from another thread. Once cancelled, it cancels every later call too.
class Canceller {
 public:
  void Cancel();

 private:
  friend class Client;

  std::mutex mutex_;
  grpc::ClientContext* call_ = nullptr;
  bool cancelled_ = false;
};

struct CallOptions {
  absl::Duration timeout = absl::InfiniteDuration();
  // Printable ASCII, which appears in the daemon's log. By default the daemon chooses one.
  std::string request_id;
  Canceller* canceller = nullptr;
  // For Chat, Complete, their streams and WatchJob: how long to keep trying after the connection is
  // lost or the daemon shuts down. A stream goes on where it stopped. Zero turns this off. A call
  // that never reached a daemon fails at once.
  absl::Duration reconnect_timeout = absl::Minutes(2);
  // Optional. Is told the error each time that such a wait begins.
  std::function<void(const absl::Status&)> on_reconnect = nullptr;
  // Optional printable ASCII, sent as the header x-conversation-id. A load balancer can use it to
  // send a conversation's calls, or those about one job, to the same box.
  std::string conversation_id;
};

// How a client proves who it is, and checks who the daemon is.
struct Credentials {
  std::string api_key;  // By default $DROVER_API_KEY.
  bool tls = false;     // Any of the following implies it.
  // PEM text. By default the daemon's certificate must be one that the system trusts.
  std::string trusted_certificates;
  // For mutual TLS.
  std::string certificate;
  std::string private_key;
};

// Thread-safe and cheap to copy. Connects on first use, and reconnects as needed.
class Client {
 public:
  // Gets each message of a stream. Returning false cancels the call.
  template <typename Message>
  using OnMessage = std::function<bool(const Message&)>;

  // "HOST:PORT" or "unix:PATH". By default $DROVER_SERVER, or else 127.0.0.1:50051.
  explicit Client(std::string address = "", const Credentials& credentials = {});
  // For a channel with options or credentials of your own.
  explicit Client(std::shared_ptr<grpc::Channel> channel, std::string api_key = "");

  // drover.v1.InferenceService.
  absl::StatusOr<v1::ChatResponse> Chat(const v1::ChatRequest& request,
                                        const CallOptions& options = {}) const;
  absl::Status StreamChat(const v1::StreamChatRequest& request,
                          const OnMessage<v1::StreamChatResponse>& on_message,
                          const CallOptions& options = {}) const;
  absl::StatusOr<v1::CompleteResponse> Complete(const v1::CompleteRequest& request,
                                                const CallOptions& options = {}) const;
  absl::Status StreamComplete(const v1::StreamCompleteRequest& request,
                              const OnMessage<v1::StreamCompleteResponse>& on_message,
                              const CallOptions& options = {}) const;
  absl::StatusOr<v1::EmbedResponse> Embed(const v1::EmbedRequest& request,
                                          const CallOptions& options = {}) const;
  absl::StatusOr<v1::RerankResponse> Rerank(const v1::RerankRequest& request,
                                            const CallOptions& options = {}) const;
  absl::StatusOr<v1::DecideResponse> Decide(const v1::DecideRequest& request,
                                            const CallOptions& options = {}) const;
  absl::StatusOr<v1::BridgeResponse> Bridge(const v1::BridgeRequest& request,
                                            const CallOptions& options = {}) const;
  absl::StatusOr<v1::RenderResponse> Render(const v1::RenderRequest& request,
                                            const CallOptions& options = {}) const;
  absl::StatusOr<v1::TokenizeResponse> Tokenize(const v1::TokenizeRequest& request,
                                                const CallOptions& options = {}) const;
  absl::StatusOr<v1::DetokenizeResponse> Detokenize(const v1::DetokenizeRequest& request,
                                                    const CallOptions& options = {}) const;
  absl::StatusOr<v1::ListModelsResponse> ListModels(const v1::ListModelsRequest& request = {},
                                                    const CallOptions& options = {}) const;
  absl::StatusOr<v1::ShowModelResponse> ShowModel(const v1::ShowModelRequest& request = {},
                                                  const CallOptions& options = {}) const;

  // drover.v1.BackgroundService.
  absl::StatusOr<v1::SubmitJobResponse> SubmitJob(const v1::SubmitJobRequest& request,
                                                  const CallOptions& options = {}) const;
  absl::StatusOr<v1::GetJobResponse> GetJob(const v1::GetJobRequest& request,
                                            const CallOptions& options = {}) const;
  absl::StatusOr<v1::CancelJobResponse> CancelJob(const v1::CancelJobRequest& request,
                                                  const CallOptions& options = {}) const;
  absl::StatusOr<v1::DeleteJobResponse> DeleteJob(const v1::DeleteJobRequest& request,
                                                  const CallOptions& options = {}) const;
  absl::StatusOr<v1::ListJobsResponse> ListJobs(const v1::ListJobsRequest& request = {},
                                                const CallOptions& options = {}) const;
  absl::Status WatchJob(const v1::WatchJobRequest& request,
                        const OnMessage<v1::WatchJobResponse>& on_message,
                        const CallOptions& options = {}) const;

  // drover.v1.AdminService.
  absl::StatusOr<v1::ListWorkersResponse> ListWorkers(const v1::ListWorkersRequest& request = {},
                                                      const CallOptions& options = {}) const;
  absl::StatusOr<v1::ListStoredModelsResponse> ListStoredModels(
      const v1::ListStoredModelsRequest& request = {}, const CallOptions& options = {}) const;
  absl::StatusOr<v1::ListLoadedModelsResponse> ListLoadedModels(
      const v1::ListLoadedModelsRequest& request = {}, const CallOptions& options = {}) const;
  absl::Status WatchEvents(const v1::WatchEventsRequest& request,
                           const OnMessage<v1::WatchEventsResponse>& on_message,
                           const CallOptions& options = {}) const;
  absl::StatusOr<v1::ListCrashesResponse> ListCrashes(const v1::ListCrashesRequest& request = {},
                                                      const CallOptions& options = {}) const;
  absl::StatusOr<v1::DrainWorkerResponse> DrainWorker(const v1::DrainWorkerRequest& request,
                                                      const CallOptions& options = {}) const;
  absl::StatusOr<v1::RestartWorkerResponse> RestartWorker(const v1::RestartWorkerRequest& request,
                                                          const CallOptions& options = {}) const;
  absl::StatusOr<v1::EnableWorkerResponse> EnableWorker(const v1::EnableWorkerRequest& request,
                                                        const CallOptions& options = {}) const;
  absl::StatusOr<v1::RemoveModelResponse> RemoveModel(const v1::RemoveModelRequest& request,
                                                      const CallOptions& options = {}) const;
  absl::StatusOr<v1::LoadModelResponse> LoadModel(const v1::LoadModelRequest& request,
                                                  const CallOptions& options = {}) const;
  absl::StatusOr<v1::UnloadModelResponse> UnloadModel(const v1::UnloadModelRequest& request,
                                                      const CallOptions& options = {}) const;
  absl::StatusOr<v1::ReloadResponse> Reload(const v1::ReloadRequest& request = {},
                                            const CallOptions& options = {}) const;
  absl::Status PullModel(const v1::PullModelRequest& request,
                         const OnMessage<v1::PullModelResponse>& on_message,
                         const CallOptions& options = {}) const;

 private:
  class Reconnector;
  class Rpc;

  std::string address_;
  std::shared_ptr<grpc::Channel> channel_;
  std::string api_key_;
};

}  // namespace drover
