#include "worker/image/decoder/sandbox.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <fstream>
#include <string>
#include <vector>

#include "lib/process/fd.h"
#include "lib/process/proc.h"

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

void AllowOnlyMemoryAndOpenDescriptors() {
#ifdef __aarch64__
  constexpr uint32_t kArchitecture = AUDIT_ARCH_AARCH64;
#else
  constexpr uint32_t kArchitecture = AUDIT_ARCH_X86_64;
#endif
  constexpr sock_filter kAllow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  constexpr sock_filter kDeny = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM);
  std::vector<sock_filter> filter = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, arch)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kArchitecture, 1, 0), kDeny,
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const uint32_t call :
       {SYS_read, SYS_write, SYS_brk, SYS_mmap, SYS_mremap, SYS_munmap, SYS_mprotect, SYS_madvise,
        SYS_futex, SYS_clock_gettime, SYS_sigaltstack, SYS_exit_group})
    filter.insert(filter.end(), {BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), kAllow});
  filter.push_back(kDeny);
  const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.data()};
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

void Limit(decltype(RLIMIT_AS) resource, rlim_t most) {
  const rlimit limit{most, most};
  setrlimit(resource, &limit);
}

}  // namespace

uint64_t AffordableMemory() {
  std::ifstream meminfo("/proc/meminfo");
  std::string word;
  while (meminfo >> word && word != "MemAvailable:") {
  }
  uint64_t free_kib = 0;
  meminfo >> free_kib;
  return std::clamp(std::min((free_kib << 10) / 2, WithinCgroupLimit(UINT64_MAX) / 8),
                    uint64_t{256} << 20, uint64_t{1} << 30);
}

void EnterSandbox(uint64_t memory) {
  uint64_t mapped_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages;
  Limit(RLIMIT_AS, mapped_pages * sysconf(_SC_PAGESIZE) + memory);
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  DenyAllWithLandlock();
  for (const auto resource : {RLIMIT_CORE, RLIMIT_FSIZE, RLIMIT_NPROC, RLIMIT_NOFILE})
    Limit(resource, 0);
  AllowOnlyMemoryAndOpenDescriptors();
}

}  // namespace drover::image
