#include "lib/process/cpus.h"

#include "lib/process/proc.h"
#include "tests/support/expect.h"
#include "tests/support/files.h"

namespace drover::test {
namespace {

TEST(Threads, FollowPhysicalCores) {
  const TempDir root;
  for (const char* cpu : {"cpu0", "cpu2"}) {
    root.Write(std::string("sys/devices/system/cpu/") + cpu + "/topology/thread_siblings_list",
               "0,2\n");
  }
  EXPECT_EQ(ComputeThreads({0, 1, 2, 3}, root.path()), 3);
}

TEST(Threads, FollowTheTightestQuotaOfCgroupV2) {
  const TempDir root;
  root.Write("proc/self/cgroup", "0::/a/b\n");
  root.Write("sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  EXPECT_EQ(ComputeThreads({0, 1, 2, 3}, root.path()), 4);
  root.Write("sys/fs/cgroup/a/cpu.max", "250000 100000\n");
  EXPECT_EQ(ComputeThreads({0, 1, 2, 3}, root.path()), 2);
}

TEST(MemoryLimit, IsTheLowestOfTheCgroupAndItsParents) {
  const TempDir root;
  root.Write("proc/self/cgroup", "0::/a/b\n");
  root.Write("sys/fs/cgroup/a/b/memory.max", "max\n");
  EXPECT_EQ(CgroupMemoryLimit(root.path()), 0);
  root.Write("sys/fs/cgroup/a/memory.max", "4096\n");
  EXPECT_EQ(CgroupMemoryLimit(root.path()), 4096);
  root.Write("sys/fs/cgroup/a/b/memory.max", "8192\n");
  EXPECT_EQ(CgroupMemoryLimit(root.path()), 4096);
}

TEST(Threads, FollowCgroupV1AndAreAtLeastOne) {
  const TempDir root;
  root.Write("proc/self/cgroup", "3:cpuset:/x\n2:cpu,cpuacct:/x\n");
  root.Write("sys/fs/cgroup/cpu,cpuacct/x/cpu.cfs_quota_us", "50000\n");
  root.Write("sys/fs/cgroup/cpu,cpuacct/x/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(ComputeThreads({0, 1, 2, 3}, root.path()), 1);
}

}  // namespace
}  // namespace drover::test
