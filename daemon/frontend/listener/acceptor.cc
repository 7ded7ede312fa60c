#include "daemon/frontend/listener/acceptor.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <chrono>

namespace drover {

Acceptor::Acceptor(std::vector<Fd> sockets, std::function<void(Fd)> on_connection)
    : sockets_(std::move(sockets)),
      on_connection_(std::move(on_connection)),
      stop_(eventfd(0, EFD_CLOEXEC)),
      thread_([this] { Run(); }) {}

Acceptor::~Acceptor() {
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

void Acceptor::Run() const {
  std::vector<pollfd> watched = {{stop_.get(), POLLIN, 0}};
  for (const Fd& socket : sockets_) watched.push_back({socket.get(), POLLIN, 0});
  while (poll(watched.data(), watched.size(), -1) < 0 || watched[0].revents == 0) {
    for (const Fd& socket : sockets_) {
      Fd connection(accept4(socket.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      if (connection.valid()) {
        const int yes = 1;
        setsockopt(connection.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
        on_connection_(std::move(connection));
      } else if (errno != EAGAIN && errno != ECONNABORTED) {
        // Too many files are open, and the socket stays readable.
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
      }
    }
  }
}

}  // namespace drover
