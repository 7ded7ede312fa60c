#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/background/background.h"
#include "daemon/frontend/grpc/admin_api.h"
#include "lib/process/fd.h"

namespace drover {

// The gRPC listener, which serves Drover's three services, the standard health service and
// reflection.
class GrpcServer {
 public:
  GrpcServer(const ServiceContext& service, const ApiKeyAuth& auth, Background& background,
             AdminParts parts);
  ~GrpcServer();

  // Returns the address that it listens on, with port 0 replaced by the port that was bound.
  // If there are `inherited` sockets, it accepts on those and binds none.
  absl::StatusOr<std::string> Start(const Limits& limits, std::vector<Fd> inherited);
  // Leaves new connections to the next daemon, and tells connected clients to make new ones. Does
  // nothing unless the sockets were inherited.
  void BeginHandover();
  // True from BeginHandover() until clients have been told to make new connections.
  bool MayGetCalls() const;
  // Whether calls may still arrive or are running, after BeginHandover().
  bool InHandover() const;

  // Publishes each model's health. The server as a whole is healthy when all its models are.
  void SetHealth(const std::vector<ModelStatus>& models, bool shutting_down);

  // Whether any reply has not yet been fully delivered to its client.
  bool HasOpenReplies() const;

  // Cancels the remaining calls, and waits for them. The event loop must still be running.
  void Stop();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace drover
