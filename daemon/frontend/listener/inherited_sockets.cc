#include "daemon/frontend/listener/inherited_sockets.h"

#include <fcntl.h>
#include <netdb.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <memory>

#include "absl/strings/numbers.h"
#include "config/address.h"
#include "lib/text/display.h"

namespace drover {
namespace {

constexpr int kFirstInheritedFd = 3;

int InheritedCount() {
  const char* pid_text = std::getenv("LISTEN_PID");
  const char* count_text = std::getenv("LISTEN_FDS");
  int pid = 0;
  int count = 0;
  const bool ours = pid_text != nullptr && absl::SimpleAtoi(pid_text, &pid) && pid == getpid();
  return ours && count_text != nullptr && absl::SimpleAtoi(count_text, &count) ? count : 0;
}

Address NumericAddress(const sockaddr* address, socklen_t size) {
  if (address->sa_family == AF_UNIX)
    return {.socket_path = reinterpret_cast<const sockaddr_un*>(address)->sun_path};
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  Address numeric;
  if (getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) == 0 &&
      absl::SimpleAtoi(port.data(), &numeric.port))
    numeric.host = host.data();
  return numeric;
}

bool IsSameAddress(const Address& bound, const std::string& setting) {
  const absl::StatusOr<Address> wanted = ParseAddress(setting);
  if (!wanted.ok() || bound.port != wanted->port) return false;
  if (!wanted->socket_path.empty()) {
    std::error_code error;
    return std::filesystem::weakly_canonical(wanted->socket_path, error) ==
           std::filesystem::weakly_canonical(bound.socket_path, error);
  }
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(wanted->host.c_str(), "0", &hints, &found) != 0) return false;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
    const std::string host = NumericAddress(one->ai_addr, one->ai_addrlen).host;
    // For a bare port, systemd binds [::], which takes IPv4 too.
    if (host == bound.host || (host == "0.0.0.0" && bound.host == "::")) return true;
  }
  return false;
}

}  // namespace

InheritedSockets InheritedSockets::Take(const std::string& grpc_address,
                                        const std::string& http_address) {
  InheritedSockets sockets;
  for (int i = 0, count = InheritedCount(); i < count; ++i) {
    sockaddr_storage storage{};
    auto* name = reinterpret_cast<sockaddr*>(&storage);
    socklen_t size = sizeof storage;
    if (getsockname(kFirstInheritedFd + i, name, &size) != 0) break;
    Fd socket(kFirstInheritedFd + i);
    const Address address = NumericAddress(name, size);
    std::vector<Fd>* list = IsSameAddress(address, grpc_address)   ? &sockets.grpc
                            : IsSameAddress(address, http_address) ? &sockets.http
                                                                   : nullptr;
    // An earlier run with other settings may have stopped it listening.
    if (list != nullptr && listen(socket.get(), SOMAXCONN) == 0) {
      fcntl(socket.get(), F_SETFD, FD_CLOEXEC);
      fcntl(socket.get(), F_SETFL, O_NONBLOCK);
      list->push_back(std::move(socket));
      continue;
    }
    shutdown(socket.get(), SHUT_RDWR);
    spdlog::warn(
        "drover.socket listens on {}, which is neither `grpc` nor `http`, so that socket is "
        "closed; "
        "a restart will refuse connections until you run `systemctl daemon-reload`, and stop and "
        "start the service",
        Printable(address.ToString()));
  }
  return sockets;
}

}  // namespace drover
