#include "lib/process/cpus.h"

#include <sched.h>

#include <algorithm>
#include <set>
#include <sstream>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/process/proc.h"

namespace drover {
namespace {

// The cgroup's CPU quota in CPUs, if it has one. "No quota" is "max" in cgroup v2 and -1 in v1.
std::optional<double> QuotaOf(const std::filesystem::path& group) {
  std::istringstream fields(absl::StrCat(ReadSmallFile(group / "cpu.max"), " ",
                                         ReadSmallFile(group / "cpu.cfs_quota_us"), " ",
                                         ReadSmallFile(group / "cpu.cfs_period_us")));
  double quota = 0;
  double period = 0;
  if (!(fields >> quota >> period) || quota <= 0 || period <= 0) return std::nullopt;
  return quota / period;
}

}  // namespace

std::vector<int> AllowedCpus() {
  cpu_set_t set;
  CPU_ZERO(&set);
  sched_getaffinity(0, sizeof set, &set);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

std::optional<double> CgroupCpuQuota(const std::filesystem::path& root) {
  std::optional<double> tightest;
  const std::string groups = ReadSmallFile(root / "proc/self/cgroup");
  for (const std::string_view line : absl::StrSplit(groups, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::set<std::string> controllers = absl::StrSplit(fields[1], ',');
    if (!fields[1].empty() && !controllers.contains("cpu")) continue;
    const std::filesystem::path mount = root / "sys/fs/cgroup" / fields[1];
    for (auto group = std::filesystem::path(fields[2]).relative_path();;
         group = group.parent_path()) {
      if (const auto quota = QuotaOf(mount / group)) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
      if (group.empty()) break;
    }
  }
  return tightest;
}

int ComputeThreads(const std::vector<int>& cpus, const std::filesystem::path& root) {
  std::set<std::string> cores;
  for (const int cpu : cpus) {
    const std::string siblings = ReadSmallFile(
        root / absl::StrCat("sys/devices/system/cpu/cpu", cpu, "/topology/thread_siblings_list"));
    cores.insert(siblings.empty() ? absl::StrCat(cpu) : siblings);
  }
  auto threads = static_cast<double>(cores.size());
  // A fractional quota is rounded down: the threads wait for each other, so one throttled thread
  // stalls them all.
  threads = std::min(threads, CgroupCpuQuota(root).value_or(threads));
  return std::max(1, static_cast<int>(threads));
}

}  // namespace drover
