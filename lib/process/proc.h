// What /proc says about processes.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace drover {

struct ProcessInfo {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t session = 0;
  bool zombie = false;
};

std::vector<ProcessInfo> ListProcesses();

// Whether the process was started with `entry` ("NAME=value") in its environment.
bool HasEnvironmentEntry(pid_t pid, std::string_view entry);

// What a descriptor of the process refers to, such as "pipe:[123]", or "".
std::string DescriptorName(pid_t pid, int fd);

// 0 if the process is gone.
uint64_t ResidentBytes(pid_t pid);

// The lowest memory.max of our cgroup and those above it, under cgroup v2, or 0 if there is none.
uint64_t CgroupMemoryLimit(const std::filesystem::path& root = "/");
// `bytes` of RAM, lowered to that limit if there is one.
uint64_t WithinCgroupLimit(uint64_t bytes);

// How many processes the kernel has killed for lack of memory since it booted, in any cgroup.
uint64_t OomKills(const std::filesystem::path& root = "/");

// The path of `name` in the running program's own folder.
std::filesystem::path BesideThisProgram(std::string_view name);

// Reads up to 1 MiB of a file. Returns "" if it cannot be read.
std::string ReadSmallFile(const std::filesystem::path& path);

}  // namespace drover
