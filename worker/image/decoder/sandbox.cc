#include "worker/image/decoder/sandbox.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "lib/process/fd.h"

namespace drover::image {
namespace {

// The kernel's landlock_ruleset_attr, which has grown since the headers that we build with. Each
// field has a bit for every right that the ruleset denies.
struct Ruleset {
  uint64_t files;
  uint64_t network;
  uint64_t scopes;
};

void DenyAllWithLandlock() {
  constexpr int kAskVersion = 1;
  const int64_t version = syscall(SYS_landlock_create_ruleset, nullptr, 0, kAskVersion);
  if (version < 1) return;
  // The number of rights on files, in versions 1 to 5.
  constexpr std::array kFileRights = {13, 14, 15, 15, 16};
  const Ruleset all{.files = (uint64_t{1} << kFileRights[std::min<int64_t>(version, 5) - 1]) - 1,
                    .network = version >= 4 ? 3U : 0U,
                    .scopes = version >= 6 ? 3U : 0U};
  const Fd rules(static_cast<int>(syscall(SYS_landlock_create_ruleset, &all, sizeof all, 0)));
  syscall(SYS_landlock_restrict_self, rules.get(), 0);
}

void Limit(decltype(RLIMIT_AS) resource, rlim_t most) {
  const rlimit limit{most, most};
  setrlimit(resource, &limit);
}

}  // namespace

void EnterSandbox(uint64_t memory) {
  uint64_t mapped_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages;
  Limit(RLIMIT_AS, mapped_pages * sysconf(_SC_PAGESIZE) + memory);
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  DenyAllWithLandlock();
  for (const auto resource : {RLIMIT_CORE, RLIMIT_FSIZE, RLIMIT_NPROC, RLIMIT_NOFILE})
    Limit(resource, 0);
}

}  // namespace drover::image
