#pragma once

#include <memory>
#include <string>
#include <vector>
#include "absl/status/statusor.h"
#include "config/settings.h"
#include "daemon/frontend/http/exchange.h"
#include "lib/process/fd.h"

namespace drover {

// An HTTP/1.1 server on a thread of its own. It must outlive every use of its exchanges.
class HttpServer {
 public:
  HttpServer(const Limits& limits, HttpHandler& handler);
  ~HttpServer();

  // Returns the address that it listens on, with port 0 replaced by the port that was bound.
  // If there are `inherited` sockets, it accepts on those and binds none.
  absl::StatusOr<std::string> Start(const std::string& address, const Tls& tls,
                                    std::vector<Fd> inherited);
  // From now on, each response closes its connection.
  void Drain();
  // Leaves new connections to the next daemon, and closes each of the others once it is idle. Does
  // nothing unless the sockets were inherited.
  void BeginHandover();
  // Whether requests may still arrive or are running, after BeginHandover().
  bool InHandover() const;
  // Whether any response has not yet been fully written to its client.
  bool HasOpenReplies() const;
  // Closes all connections, which cancels their requests.
  void Stop();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace drover
