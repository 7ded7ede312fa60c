#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace drover {

inline constexpr std::string_view kDefaultAddress = "127.0.0.1:50051";
inline constexpr std::string_view kDefaultHttpAddress = "127.0.0.1:8080";

// Where to listen: a unix socket if `socket_path` is set, else a host and a port.
struct Address {
  std::string socket_path;
  std::string host;  // Without brackets.
  int port = 0;

  // Whether only this machine can connect.
  bool IsLocal() const;
  std::string ToString() const;
};

// Reads "HOST:PORT", "[IPV6]:PORT" or "unix:PATH".
absl::StatusOr<Address> ParseAddress(std::string_view text);

// Whether `text` is "off", which disables a listener.
bool IsOff(std::string_view text);

// Parses "*" or "SCHEME://HOST[:PORT]", and normalizes it to the form of a browser's Origin header.
absl::StatusOr<std::string> ParseOrigin(std::string_view text);

}  // namespace drover
