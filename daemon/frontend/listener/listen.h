#pragma once

#include <vector>
#include "absl/status/statusor.h"
#include "config/address.h"
#include "lib/process/fd.h"

namespace drover {

// Opens a listening socket for each IP address that the host name resolves to. A port of 0 in
// `address` is replaced by the port that was bound. An error gives the cause, and names `flag` as
// the way to choose another address.
absl::StatusOr<std::vector<Fd>> Listen(Address& address, std::string_view flag);

// Checks the address before gRPC binds it, because gRPC gives no reason when binding fails, and
// would take over another daemon's unix socket.
absl::Status CheckCanListen(Address address, std::string_view flag);

}  // namespace drover
