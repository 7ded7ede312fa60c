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

// What the connections of one server share. Only `open_replies` may be read on another thread.
struct HttpServerState {
  boost::asio::io_context& io;
  const Limits limits;
  HttpHandler& handler;
  SSL_CTX* tls = nullptr;
  std::set<std::shared_ptr<HttpConnection>> connections;
  size_t body_bytes = 0;  // Of the requests that are being read or answered.
  std::atomic<int> open_replies = 0;
  std::atomic<bool> draining = false;
};

// One client's socket: reads requests within the limits, and writes their responses in turn.
class HttpConnection {
 public:
  // Adds one to `state`, which it leaves when it closes. With `refuse`, it answers 503 and
  // closes.
  static void Start(HttpServerState& state, Fd socket, bool refuse);

  virtual ~HttpConnection() = default;
  // When it last heard from a client that it owes nothing; otherwise the end of time.
  virtual std::chrono::steady_clock::time_point SilentSince() const = 0;
  virtual void Close() = 0;
};

}  // namespace drover
