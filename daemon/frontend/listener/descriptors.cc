#include "daemon/frontend/listener/descriptors.h"

#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <algorithm>

namespace drover {

Limits WithinDescriptors(const Settings& settings) {
  constexpr rlim_t kReserve = 512;  // For workers, checkpoints and the store.
  Limits limits = settings.limits;
  const rlim_t connections =
      limits.grpc_connections + (settings.http.empty() ? 0 : limits.http_connections);
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::clamp(connections + 8 * kReserve, files.rlim_cur, files.rlim_max);
  setrlimit(RLIMIT_NOFILE, &files);
  const rlim_t room = files.rlim_cur - std::min(kReserve, files.rlim_cur / 2);
  if (room >= connections) return limits;
  for (int* limit : {&limits.grpc_connections, &limits.http_connections})
    *limit = std::max(1, static_cast<int>(*limit * room / connections));
  spdlog::warn("only {} files may be open, so http_connections is {} and grpc_connections is {}",
               files.rlim_cur, limits.http_connections, limits.grpc_connections);
  return limits;
}

}  // namespace drover
