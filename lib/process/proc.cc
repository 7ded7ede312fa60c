#include "lib/process/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>
#include <sstream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/process/fd.h"

namespace drover {

std::string ReadSmallFile(const std::filesystem::path& path) {
  constexpr size_t kLimit = size_t{1} << 20;
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 4096> buffer;
  while (file.valid() && text.size() < kLimit) {
    const ssize_t size = read(file.get(), buffer.data(), buffer.size());
    if (size <= 0) break;
    text.append(buffer.data(), size);
  }
  return text;
}

std::vector<ProcessInfo> ListProcesses() {
  std::vector<ProcessInfo> processes;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir("/proc"), closedir);
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    ProcessInfo process;
    if (!absl::SimpleAtoi(entry->d_name, &process.pid)) continue;
    const std::string stat = ReadSmallFile(absl::StrCat("/proc/", process.pid, "/stat"));
    // The fields follow the program's name, which may itself hold spaces and brackets.
    std::istringstream fields(stat.substr(stat.rfind(')') + 1));
    char state = 0;
    pid_t group = 0;
    if (!(fields >> state >> process.parent >> group >> process.session)) continue;
    process.zombie = state == 'Z';
    processes.push_back(process);
  }
  return processes;
}

bool HasEnvironmentEntry(pid_t pid, std::string_view entry) {
  const std::string environment = ReadSmallFile(absl::StrCat("/proc/", pid, "/environ"));
  for (const std::string_view found : absl::StrSplit(environment, '\0')) {
    if (found == entry) return true;
  }
  return false;
}

std::string DescriptorName(pid_t pid, int fd) {
  std::error_code error;
  return std::filesystem::read_symlink(absl::StrCat("/proc/", pid, "/fd/", fd), error);
}

uint64_t ResidentBytes(pid_t pid) {
  std::istringstream fields(ReadSmallFile(absl::StrCat("/proc/", pid, "/statm")));
  uint64_t size = 0;
  uint64_t resident = 0;
  fields >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

uint64_t CgroupMemoryLimit(const std::filesystem::path& root) {
  const std::string groups = ReadSmallFile(root / "proc/self/cgroup");
  if (!groups.starts_with("0::")) return 0;
  uint64_t tightest = 0;
  for (auto group = std::filesystem::path(groups.substr(3, groups.find('\n') - 3)).relative_path();;
       group = group.parent_path()) {
    uint64_t limit = 0;
    if (absl::SimpleAtoi(ReadSmallFile(root / "sys/fs/cgroup" / group / "memory.max"), &limit) &&
        (tightest == 0 || limit < tightest))
      tightest = limit;
    if (group.empty()) return tightest;
  }
}

uint64_t WithinCgroupLimit(uint64_t bytes) {
  const uint64_t limit = CgroupMemoryLimit();
  return limit > 0 ? std::min(limit, bytes) : bytes;
}

uint64_t OomKills(const std::filesystem::path& root) {
  std::istringstream fields(ReadSmallFile(root / "proc/vmstat"));
  std::string name;
  for (uint64_t count = 0; fields >> name >> count;) {
    if (name == "oom_kill") return count;
  }
  return 0;
}

std::filesystem::path BesideThisProgram(std::string_view name) {
  std::error_code error;
  return std::filesystem::read_symlink("/proc/self/exe", error).parent_path() / name;
}

}  // namespace drover
