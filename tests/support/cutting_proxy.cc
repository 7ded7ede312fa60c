#include "tests/support/cutting_proxy.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <stdexcept>
#include <vector>

#include "absl/strings/str_cat.h"

namespace drover::test {
namespace {

using Link = std::array<Fd, 2>;

Fd ConnectTo(const std::string& address) {
  const size_t colon = address.rfind(':');
  const sockaddr_in to{AF_INET,
                       htons(std::stoi(address.substr(colon + 1))),
                       {inet_addr(address.substr(0, colon).c_str())}};
  Fd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  return connect(fd.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to) == 0 ? std::move(fd)
                                                                                   : Fd();
}

// Returns false once either side has closed.
bool Relay(const Link& link) {
  for (const int from : {0, 1}) {
    std::array<char, 65536> buffer;
    const ssize_t size = recv(link[from].get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) continue;
    if (size <= 0 || send(link[1 - from].get(), buffer.data(), size, MSG_NOSIGNAL) != size)
      return false;
  }
  return true;
}

}  // namespace

CuttingProxy::CuttingProxy(const std::string& target)
    : listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  sockaddr_in name{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof name;
  if (bind(listener_.get(), reinterpret_cast<sockaddr*>(&name), size) != 0 ||
      listen(listener_.get(), SOMAXCONN) != 0)
    throw std::runtime_error("the proxy cannot listen");
  getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&name), &size);
  address_ = absl::StrCat("127.0.0.1:", ntohs(name.sin_port));
  thread_ = std::jthread([this, target](const std::stop_token& stop) { Run(target, stop); });
}

void CuttingProxy::Run(const std::string& target, const std::stop_token& stop) {
  std::vector<Link> links;
  while (!stop.stop_requested()) {
    std::vector<pollfd> watched = {{listener_.get(), POLLIN, 0}};
    for (const Link& link : links) {
      for (const Fd& end : link) watched.push_back({end.get(), POLLIN, 0});
    }
    poll(watched.data(), watched.size(), 20);
    if (cut_.exchange(false)) {
      const linger reset{1, 0};
      for (const Link& link : links)
        setsockopt(link[0].get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
      links.clear();
    }
    if (Fd client(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)); client.valid()) {
      const int yes = 1;
      for (const Fd& end : links.emplace_back(Link{std::move(client), ConnectTo(target)}))
        setsockopt(end.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
    }
    std::erase_if(links, [](const Link& link) { return !Relay(link); });
  }
}

}  // namespace drover::test
