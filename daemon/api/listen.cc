#include "daemon/api/listen.h"

#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cstring>
#include <memory>

#include "absl/strings/str_cat.h"
#include "process/fd.h"

namespace drover {
namespace {

constexpr std::string_view kInUse =
    "it is in use; stop the other server, or name another address with --grpc";

// Both return the reason, or "".
std::string ProblemWithSocket(const std::string& path) {
  sockaddr_un name{.sun_family = AF_UNIX};
  path.copy(name.sun_path, sizeof name.sun_path - 1);
  const auto* address = reinterpret_cast<const sockaddr*>(&name);
  const Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (struct stat info{}; lstat(path.c_str(), &info) == 0) {
    if (!S_ISSOCK(info.st_mode)) return "a file that is not a socket is there";
    if (connect(fd.get(), address, sizeof name) == 0 || errno != ECONNREFUSED)
      return std::string(kInUse);
    return "";  // Left by a daemon that is gone.
  }
  if (bind(fd.get(), address, sizeof name) != 0) return std::strerror(errno);
  unlink(path.c_str());
  return "";
}

std::string ProblemWithPort(const Address& address) {
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(address.host.c_str(), absl::StrCat(address.port).c_str(), &hints, &found)) {
    return gai_strerror(error);
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  bool bound = false;
  std::string problem;
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
    const Fd fd(socket(one->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int yes = 1;
    setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    if (bind(fd.get(), one->ai_addr, one->ai_addrlen) == 0) {
      bound = true;
    } else if (errno == EADDRINUSE) {
      return std::string(kInUse);
    } else {
      problem = std::strerror(errno);
    }
  }
  return bound ? "" : problem;
}

}  // namespace

absl::Status CheckCanListen(const Address& address) {
  const std::string problem = address.socket_path.empty() ? ProblemWithPort(address)
                                                          : ProblemWithSocket(address.socket_path);
  if (problem.empty()) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("cannot listen on ", address.ToString(), ": ", problem));
}

}  // namespace drover
