#pragma once

#include <vector>
#include "absl/status/statusor.h"
#include "config/address.h"
#include "lib/process/fd.h"

namespace drover {

// Listening sockets, one for each IP address that the host has. A port of 0 becomes the real one.
// A failure says why, and names `flag` as the way to choose another address.
absl::StatusOr<std::vector<Fd>> Listen(Address& address, std::string_view flag);

// For gRPC, which gives no reason, and would take over another daemon's unix socket.
absl::Status CheckCanListen(Address address, std::string_view flag);

}  // namespace drover
