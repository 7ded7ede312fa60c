// How much CPU this process may use.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace drover {

std::vector<int> AllowedCpus();

// The tightest CPU quota of our cgroup and those above it, in CPUs, under cgroup v1 or v2.
std::optional<double> CgroupCpuQuota(const std::filesystem::path& root = "/");

// The number of compute threads to use: one for each physical core among `cpus`, limited by the
// cgroup's quota.
int ComputeThreads(const std::vector<int>& cpus, const std::filesystem::path& root = "/");

}  // namespace drover
