#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace drover {

inline constexpr std::string_view kDefaultAddress = "127.0.0.1:50051";

// Where to listen: a unix socket if `socket_path` is set, else a host and a port.
struct Address {
  std::string socket_path;
  std::string host;  // Without brackets.
  int port = 0;

  // Only this machine can connect.
  bool IsLocal() const;
  std::string ToString() const;
};

// Reads "HOST:PORT", "[IPV6]:PORT" or "unix:PATH".
absl::StatusOr<Address> ParseAddress(std::string_view text);

}  // namespace drover
