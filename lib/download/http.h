// A blocking HTTP client: the only wrapper around libcurl.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace drover {

struct HttpFetch {
  std::string url;
  std::string token;  // A bearer token. It is not sent on to another host after a redirect.
  uint64_t from = 0;  // Asks for the bytes from this offset on.
  // Gets the body of a 2xx response, whose code is `status`. An error ends the transfer.
  std::function<absl::Status(int status, std::string_view bytes)> on_body;
  // Called after each chunk, and at least every 20 ms. An error ends the transfer.
  std::function<absl::Status()> on_tick;
  uint64_t* body_size = nullptr;  // Receives the Content-Length, if any, before `on_body` runs.
  bool* sent = nullptr;           // Set if the request reached a server, even if the call fails.
  std::string json_body;          // Makes the request a POST.
  // For a program that we started on this machine: no proxy, no redirects, and no time limits
  // other than those of `on_tick`.
  bool local = false;
};

struct HttpResult {
  int status = 0;
  std::string link;            // The Link header.
  std::string rate_limit;      // The RateLimit header.
  absl::Duration retry_after;  // From the Retry-After header, or zero.
  std::string error_body;      // The first 4 KiB of a response that is not 2xx.
};

// Performs the request on a new connection, and blocks until it ends. Unless it is `local`, times
// out after 30 s of connecting or 120 s of silence. A callback's error is returned unchanged, and
// any other error is DOWNLOAD_FAILED.
absl::StatusOr<HttpResult> Perform(const HttpFetch& fetch);

// Percent-encodes a URL path, keeping its slashes.
std::string EscapePath(std::string_view path);

}  // namespace drover
