#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/frontend/grpc/admin_api.h"

namespace drover {

// The gRPC door: Drover's services, health and reflection.
class GrpcServer {
 public:
  GrpcServer(const ServiceContext& service, const ApiKeyAuth& auth, AdminParts parts);
  ~GrpcServer();

  // Returns the address that it listens on, with the real port.
  absl::StatusOr<std::string> Start();

  // The server is healthy when all its models are.
  void SetHealth(const std::vector<ModelStatus>& models, bool shutting_down);

  // Whether a client has yet to get the end of a reply.
  bool HasOpenReplies() const;

  // Cancels the calls that are left, and waits for them. The event loop must still be running.
  void Stop();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace drover
