#pragma once

#include "absl/status/status.h"
#include "config/address.h"

namespace drover {

// Says why the address cannot be listened on, if it cannot. gRPC gives no reason, and would take
// over another daemon's unix socket.
absl::Status CheckCanListen(const Address& address);

}  // namespace drover
