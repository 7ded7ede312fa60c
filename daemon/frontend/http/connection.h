#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <set>
#include "config/settings.h"
#include "daemon/frontend/http/exchange.h"
#include "daemon/frontend/listener/tls.h"
#include "lib/process/fd.h"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming)
}

namespace drover {

class HttpConnection;

// The state that one server's connections share. Only the atomic fields may be used off the
// server's thread.
struct HttpServerState {
  boost::asio::io_context& io;
  const Limits limits;
  HttpHandler& handler;
  SSL_CTX* tls = nullptr;
  std::set<std::shared_ptr<HttpConnection>> connections;
  size_t body_bytes = 0;  // Total size of the large bodies being read or answered.
  bool handing_over = false;
  std::atomic<int> usable = 0;  // The connections that have a request, or may get one.
  std::atomic<int> open_replies = 0;
  std::atomic<bool> draining = false;
};

// One client's socket: reads requests within the limits, and writes their responses in order. Used
// on the server's thread only.
class HttpConnection {
 public:
  // Creates a connection, which `state` owns until it closes. With `refuse`, the connection answers
  // 503 and closes.
  static void Start(HttpServerState& state, Fd socket, bool refuse);

  virtual ~HttpConnection() = default;
  // When the client was last active. time_point::max() while a request is being answered, so that
  // the connection is not closed to make room for another.
  virtual std::chrono::steady_clock::time_point SilentSince() const = 0;
  // For a handover. A client that was just active may be about to send, and gets a second for that.
  virtual void CloseOnceIdle() = 0;
  virtual void Close() = 0;
};

}  // namespace drover
