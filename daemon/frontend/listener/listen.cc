#include "daemon/frontend/listener/listen.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <cstring>
#include <memory>
#include <set>
#include "absl/strings/str_cat.h"

namespace drover {
namespace {

// BindSocket() and BindPort() return a description of the problem, such as kInUse, or "".
constexpr std::string_view kInUse = "it is in use";

std::string BindSocket(const std::string& path, std::vector<Fd>& bound) {
  sockaddr_un name{.sun_family = AF_UNIX};
  path.copy(name.sun_path, sizeof name.sun_path - 1);
  const auto* address = reinterpret_cast<const sockaddr*>(&name);
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (struct stat info{}; lstat(path.c_str(), &info) == 0) {
    if (!S_ISSOCK(info.st_mode)) return "a file that is not a socket is there";
    if (connect(fd.get(), address, sizeof name) == 0 || errno != ECONNREFUSED)
      return std::string(kInUse);
    unlink(path.c_str());  // Left by a daemon that is gone.
  }
  if (bind(fd.get(), address, sizeof name) != 0 || listen(fd.get(), SOMAXCONN) != 0)
    return std::strerror(errno);
  bound.push_back(std::move(fd));
  return "";
}

std::string BindPort(Address& address, std::vector<Fd>& bound) {
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(address.host.c_str(), "0", &hints, &found))
    return gai_strerror(error);
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  std::string problem;
  std::set<std::string> tried;
  for (addrinfo* one = found; one != nullptr; one = one->ai_next) {
    if (!tried.emplace(reinterpret_cast<const char*>(one->ai_addr), one->ai_addrlen).second)
      continue;
    // sockaddr_in6 has its port at the same offset.
    in_port_t& port = reinterpret_cast<sockaddr_in*>(one->ai_addr)->sin_port;
    port = htons(address.port);
    Fd fd(socket(one->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const int yes = 1;
    setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    if (bind(fd.get(), one->ai_addr, one->ai_addrlen) == 0 && listen(fd.get(), SOMAXCONN) == 0) {
      getsockname(fd.get(), one->ai_addr, &one->ai_addrlen);
      address.port = ntohs(port);
      bound.push_back(std::move(fd));
    } else if (errno == EADDRINUSE) {
      return std::string(kInUse);
    } else {
      problem = std::strerror(errno);
    }
  }
  return bound.empty() ? problem : "";
}

}  // namespace

absl::StatusOr<std::vector<Fd>> Listen(Address& address, std::string_view flag) {
  std::vector<Fd> bound;
  const std::string problem = address.socket_path.empty() ? BindPort(address, bound)
                                                          : BindSocket(address.socket_path, bound);
  if (problem.empty()) return bound;
  return absl::UnavailableError(absl::StrCat(
      "cannot listen on ", address.ToString(), ": ", problem,
      problem == kInUse
          ? absl::StrCat("; stop the other server, or name another address with ", flag)
          : ""));
}

absl::Status CheckCanListen(Address address, std::string_view flag) {
  absl::Status status = Listen(address, flag).status();
  if (status.ok() && !address.socket_path.empty()) unlink(address.socket_path.c_str());
  return status;
}

}  // namespace drover
