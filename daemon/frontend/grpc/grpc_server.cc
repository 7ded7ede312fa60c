#include "daemon/frontend/grpc/grpc_server.h"

#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>

#include <future>
#include <map>
#include <thread>

#include "config/toml_file.h"
#include "daemon/frontend/grpc/background_api.h"
#include "daemon/frontend/grpc/inference_api.h"
#include "daemon/frontend/listener/acceptor.h"
#include "daemon/frontend/listener/listen.h"
#include "lib/errors/macros.h"

namespace drover {

namespace {

// The time that a connection which was just accepted gets for its handshake and its first call.
constexpr std::chrono::milliseconds kFirstCallTime{500};

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> CredentialsFor(const Address& address,
                                                                        const Tls& tls) {
  if (tls.certificate.empty() || !address.socket_path.empty())
    return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      tls.client_ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                            : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  auto& pair = options.pem_key_cert_pairs.emplace_back();
  ASSIGN_OR_RETURN(pair.private_key, ReadConfigText(tls.key));
  ASSIGN_OR_RETURN(pair.cert_chain, ReadConfigText(tls.certificate));
  if (!tls.client_ca.empty()) {
    ASSIGN_OR_RETURN(options.pem_root_certs, ReadConfigText(tls.client_ca));
  }
  return grpc::SslServerCredentials(options);
}

int Milliseconds(absl::Duration span) {
  return static_cast<int>(std::min<int64_t>(absl::ToInt64Milliseconds(span), INT32_MAX));
}

}  // namespace

struct GrpcServer::Impl {
  void Publish(const std::string& service, bool serving) {
    // Skip unchanged values, because gRPC notifies health watchers on every SetServingStatus().
    if (const auto [known, added] = health.emplace(service, serving);
        added || known->second != serving) {
      known->second = serving;
      server->GetHealthCheckService()->SetServingStatus(service, serving);
    }
  }

  bool IsShuttingDown() const {
    return handover.valid() &&
           handover.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
  }

  const Settings settings;
  std::atomic<int> open_replies = 0;
  std::unique_ptr<grpc::Service> inference;
  std::unique_ptr<grpc::Service> background;
  std::unique_ptr<grpc::Service> admin;
  std::unique_ptr<grpc::Server> server;
  // For inherited sockets:
  std::unique_ptr<grpc::experimental::PassiveListener> passive;
  std::unique_ptr<Acceptor> acceptor;
  std::future<void> handover;
  std::chrono::steady_clock::time_point handover_began;
  std::map<std::string, bool> health;
};

GrpcServer::GrpcServer(const ServiceContext& service, const ApiKeyAuth& auth,
                       Background& background, AdminParts parts)
    : impl_(new Impl{*service.settings.Get()}) {
  impl_->inference = MakeInferenceApi(service, auth, impl_->open_replies);
  impl_->background = MakeBackgroundApi(background, auth);
  impl_->admin = MakeAdminApi(service, auth, std::move(parts));
}

GrpcServer::~GrpcServer() = default;

absl::StatusOr<std::string> GrpcServer::Start(const Limits& limits, std::vector<Fd> inherited) {
  ASSIGN_OR_RETURN(Address address, ParseAddress(impl_->settings.grpc));
  if (inherited.empty()) RETURN_IF_ERROR(CheckCanListen(address, "--grpc"));
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  ASSIGN_OR_RETURN(const auto credentials, CredentialsFor(address, impl_->settings.tls));
  if (inherited.empty()) {
    builder.AddListeningPort(address.ToString(), credentials, &address.port);
  } else {
    builder.experimental().AddPassiveListener(credentials, impl_->passive);
  }
  builder.SetMaxReceiveMessageSize(static_cast<int>(impl_->settings.limits.request_size));
  // Otherwise two daemons could silently share a port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Clients may ping as often as they like. The server pings too, to free the slot of a client that
  // has vanished.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 120'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 60'000);
  // A client whose idle connection is closed opens a new one for its next call.
  builder.AddChannelArgument(GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS, limits.grpc_connections);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, Milliseconds(limits.idle_timeout));
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS,
                             Milliseconds(limits.header_timeout));
  builder.RegisterService(impl_->inference.get());
  builder.RegisterService(impl_->background.get());
  builder.RegisterService(impl_->admin.get());
  impl_->server = builder.BuildAndStart();
  if (!impl_->server) return absl::UnavailableError("cannot listen on " + impl_->settings.grpc);
  impl_->Publish("", false);
  if (!inherited.empty()) {
    impl_->acceptor = std::make_unique<Acceptor>(std::move(inherited), [this](Fd connection) {
      if (impl_->passive->AcceptConnectedFd(connection.get()).ok()) connection.Release();
    });
  }
  return address.ToString();
}

void GrpcServer::SetHealth(const std::vector<ModelStatus>& models, bool shutting_down) {
  for (const auto& entry : impl_->health) {
    const auto named = [&](const ModelStatus& model) {
      return model.settings->name == entry.first;
    };
    if (!entry.first.empty() && !entry.first.starts_with("drover.v1.") &&
        std::ranges::none_of(models, named))
      impl_->Publish(entry.first, false);
  }
  for (const ModelStatus& model : models)
    impl_->Publish(model.settings->name, model.InService() && !shutting_down);
  const bool all = FindUnhealthy(models) == nullptr && !shutting_down;
  impl_->Publish("drover.v1.InferenceService", all);
  impl_->Publish("drover.v1.AdminService", true);
  impl_->Publish("", all);
}

bool GrpcServer::HasOpenReplies() const { return impl_->open_replies > 0; }

void GrpcServer::BeginHandover() {
  if (!impl_->acceptor) return;
  impl_->acceptor.reset();
  impl_->handover_began = std::chrono::steady_clock::now();
  impl_->handover = std::async(std::launch::async, [this] {
    std::this_thread::sleep_for(kFirstCallTime);
    impl_->server->Shutdown();
  });
}

bool GrpcServer::MayGetCalls() const {
  return impl_->IsShuttingDown() &&
         std::chrono::steady_clock::now() < impl_->handover_began + 2 * kFirstCallTime;
}

bool GrpcServer::InHandover() const {
  // Shutdown() also waits for streams that never end, such as a health watch.
  return MayGetCalls() || (impl_->IsShuttingDown() && HasOpenReplies());
}

void GrpcServer::Stop() {
  constexpr std::chrono::milliseconds kLastWrites{500};
  impl_->acceptor.reset();
  if (!impl_->handover.valid())
    return impl_->server->Shutdown(std::chrono::system_clock::now() + kLastWrites);
  while (impl_->handover.wait_for(kLastWrites) != std::future_status::ready)
    grpc_server_cancel_all_calls(impl_->server->c_server());
}

}  // namespace drover
