#include "daemon/frontend/http/server.h"

#include <sys/socket.h>
#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <future>
#include <list>
#include <thread>
#include "daemon/frontend/http/connection.h"
#include "daemon/frontend/listener/listen.h"
#include "lib/errors/macros.h"

namespace drover {

struct HttpServer::Impl {
  struct Listener {
    boost::asio::posix::stream_descriptor socket;
    boost::asio::steady_timer pause;
  };

  Impl(const Limits& limits, HttpHandler& handler) : state{io, limits, handler} {}

  // At the connection limit, closes the connection that has been idle longest. Returns false if all
  // are busy.
  bool MakeRoom() {
    while (std::ssize(state.connections) >= state.limits.http_connections) {
      const std::shared_ptr<HttpConnection> oldest =
          *std::ranges::min_element(state.connections, {}, &HttpConnection::SilentSince);
      if (oldest->SilentSince() == std::chrono::steady_clock::time_point::max()) return false;
      oldest->Close();
    }
    return true;
  }

  // Accepts one connection per handler, so that a flood of connections cannot starve the streams.
  void Accept(Listener& listener) {
    if (state.handing_over) return;
    Fd socket(
        accept4(listener.socket.native_handle(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    const auto again = [this, &listener](boost::system::error_code cancelled = {}) {
      if (!cancelled) Accept(listener);
    };
    if (socket.valid()) {
      const bool room = MakeRoom();
      HttpConnection::Start(state, std::move(socket), /*refuse=*/!room);
      boost::asio::post(io, again);
    } else if (errno == EAGAIN) {
      listener.socket.async_wait(boost::asio::posix::descriptor_base::wait_read, again);
    } else {
      listener.pause.expires_after(std::chrono::milliseconds(errno == ECONNABORTED ? 0 : 50));
      listener.pause.async_wait(again);
    }
  }

  boost::asio::io_context io{1};
  HttpServerState state;
  std::list<Listener> listeners;
  std::string socket_path;  // To delete at the end.
  bool inherited = false;
  TlsContext tls{nullptr, SSL_CTX_free};
  std::thread thread;
};

HttpServer::HttpServer(const Limits& limits, HttpHandler& handler)
    : impl_(std::make_unique<Impl>(limits, handler)) {}

HttpServer::~HttpServer() { Stop(); }

absl::StatusOr<std::string> HttpServer::Start(const std::string& address, const Tls& tls,
                                              std::vector<Fd> inherited) {
  ASSIGN_OR_RETURN(Address parsed, ParseAddress(address));
  impl_->inherited = !inherited.empty();
  std::vector<Fd> sockets = std::move(inherited);
  if (sockets.empty()) {
    ASSIGN_OR_RETURN(sockets, Listen(parsed, "--http"));
    impl_->socket_path = parsed.socket_path;
  }
  ASSIGN_OR_RETURN(impl_->tls, MakeTlsContext(parsed.socket_path.empty() ? tls : Tls()));
  impl_->state.tls = impl_->tls.get();
  for (Fd& socket : sockets) {
    impl_->listeners.push_back(
        {{impl_->io, socket.Release()}, boost::asio::steady_timer(impl_->io)});
    impl_->Accept(impl_->listeners.back());
  }
  impl_->thread = std::thread([this] { impl_->io.run(); });
  return parsed.ToString();
}

void HttpServer::Drain() { impl_->state.draining = true; }

void HttpServer::BeginHandover() {
  if (!impl_->inherited) return;
  const auto begun = std::make_shared<std::promise<void>>();
  const std::future<void> done = begun->get_future();
  boost::asio::post(impl_->io, [&state = impl_->state, begun] {
    state.handing_over = true;
    for (const auto& connection : state.connections) connection->CloseOnceIdle();
    begun->set_value();
  });
  done.wait();
}

bool HttpServer::InHandover() const { return impl_->inherited && impl_->state.usable > 0; }

bool HttpServer::HasOpenReplies() const { return impl_->state.open_replies > 0; }

void HttpServer::Stop() {
  if (!impl_->thread.joinable()) return;
  impl_->io.stop();
  impl_->thread.join();
  impl_->listeners.clear();
  for (const auto& connection : std::exchange(impl_->state.connections, {})) connection->Close();
  if (!impl_->socket_path.empty()) unlink(impl_->socket_path.c_str());
}

}  // namespace drover
