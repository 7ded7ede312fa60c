#pragma once

#include <memory>
#include <string>
#include "absl/status/statusor.h"
#include "config/settings.h"
#include "daemon/frontend/http/exchange.h"

namespace drover {

// An HTTP/1.1 server on a thread of its own. It must outlive every use of its exchanges.
class HttpServer {
 public:
  HttpServer(const Limits& limits, HttpHandler& handler);
  ~HttpServer();

  // Returns the address that it listens on, with the real port.
  absl::StatusOr<std::string> Start(const std::string& address, const Tls& tls);
  // From now on, each response closes its connection.
  void Drain();
  // Whether a client has yet to get the end of a response.
  bool HasOpenReplies() const;
  // Closes all connections, which cancels their requests.
  void Stop();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace drover
