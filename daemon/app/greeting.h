#pragma once

#include <span>
#include <string>

#include "daemon/pool/status.h"

namespace drover {

struct Listening {
  std::string grpc;
  std::string http;  // Empty if it is off.
  bool tls = false;
};

// What a daemon that was started by hand prints once it can serve: the commands to try next.
// `ready` is a configured model that works, or null if none is configured.
std::string Greeting(std::span<const ModelStatus> models, const ModelStatus* ready,
                     const Listening& listening);

}  // namespace drover
