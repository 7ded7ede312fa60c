#pragma once

#include <string>
#include <vector>

#include "lib/process/fd.h"

namespace drover {

// The listening sockets from systemd's socket activation, which stay open between two runs of the
// daemon. The settings still decide where it listens, so a socket is used only if it has one of
// their addresses. Any other stops listening, since nobody would answer on it, and it might block
// the address that is wanted.
struct InheritedSockets {
  static InheritedSockets Take(const std::string& grpc_address, const std::string& http_address);

  std::vector<Fd> grpc;
  std::vector<Fd> http;
};

}  // namespace drover
