#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace drover {

struct HttpGet {
  std::string url;
  std::string token;  // Not sent on to another host after a redirect.
  uint64_t from = 0;  // Asks for the bytes from here on.
  // Gets the body of a 2xx response, whose code is `status`. An error ends the transfer.
  std::function<absl::Status(int status, std::string_view bytes)> on_body;
  std::function<bool()> cancelled;
  uint64_t* body_size = nullptr;  // Set before the body comes, if the server says.
};

struct HttpResult {
  int status = 0;
  std::string link;  // The Link header.
};

// Blocks. Gives up on a connection after 30 s, and on a transfer after 120 s of silence.
absl::StatusOr<HttpResult> Perform(const HttpGet& get);

// Escapes all of a URL's path but its slashes.
std::string EscapePath(std::string_view path);

}  // namespace drover
