#include "lib/process/child.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "lib/errors/macros.h"
#include "lib/process/mutex.h"

namespace drover {
namespace {

// The pids that a Child object owns and will reap. The sweep for orphans must leave them alone.
struct Leaders {
  Mutex mutex;
  std::set<pid_t> pids ABSL_GUARDED_BY(mutex);
  uint64_t started ABSL_GUARDED_BY(mutex) = 0;
};

Leaders& AllLeaders() {
  static auto* const leaders = new Leaders;
  return *leaders;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Child>> Child::Start(ChildSpec spec) {
  std::unique_ptr<Child> child(new Child);
  Leaders& leaders = AllLeaders();
  const MutexLock lock(leaders.mutex);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // The name has our pid, so a child that tags its own children does not overwrite this tag.
  child->mark_ = absl::StrCat("DROVER_FAMILY_", getpid(), "=", ++leaders.started);
  spec.environment.push_back(child->mark_);
  ASSIGN_OR_RETURN(Launched launched, Launch(spec));
  child->pid_ = launched.pid;
  child->channel = std::move(launched.channel);
  child->in = std::move(launched.in);
  child->output = std::move(launched.output);
  child->input_ = std::move(launched.stdin_name);
  child->gone_ = false;
  child->exited = Fd(static_cast<int>(syscall(SYS_pidfd_open, child->pid_, 0)));
  leaders.pids.insert(child->pid_);
  return child;
}

Child::~Child() {
  if (KillAndReap()) return;
  Leaders& leaders = AllLeaders();
  const MutexLock lock(leaders.mutex);
  leaders.pids.erase(pid_);
}

std::optional<ExitStatus> Child::Status() {
  // WNOWAIT leaves the child a zombie, so that its pid, which is also the session id, is not
  // reused.
  siginfo_t info{};
  if (!status_ && waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
      info.si_pid != 0) {
    status_ = info.si_code == CLD_EXITED ? ExitStatus{.code = info.si_status}
                                         : ExitStatus{.signal = info.si_status};
  }
  return status_;
}

std::vector<ProcessInfo> Child::Family() const {
  const std::vector<ProcessInfo> all = gone_ ? std::vector<ProcessInfo>() : ListProcesses();
  std::vector<ProcessInfo> family;
  const auto add = [&](pid_t ProcessInfo::* field, pid_t pid) {
    std::ranges::copy_if(all, std::back_inserter(family), [&](const ProcessInfo& process) {
      return process.*field == pid && !process.zombie;
    });
  };
  add(&ProcessInfo::pid, pid_);
  for (size_t next = 0; next < family.size() && family.size() <= all.size(); ++next)
    add(&ProcessInfo::parent, family[next].pid);
  return family;
}

void Child::SignalReaders(int signal) const {
  std::vector<ProcessInfo> readers = Family();
  std::erase_if(readers, [&](const ProcessInfo& process) {
    return DescriptorName(process.pid, 0) != input_;
  });
  for (const ProcessInfo& reader : readers) {
    if (std::ranges::count(readers, reader.pid, &ProcessInfo::parent) == 0)
      kill(reader.pid, signal);
  }
}

bool Child::KillAndReap() {
  if (gone_) return true;
  kill(-pid_, SIGKILL);
  const bool ended = Status().has_value();

  Leaders& leaders = AllLeaders();
  const MutexLock lock(leaders.mutex);
  bool members = false;
  for (const ProcessInfo& process : ListProcesses()) {
    if (leaders.pids.contains(process.pid)) continue;
    const bool adopted = process.parent == getpid() && process.session != getsid(0);
    if (adopted && HasEnvironmentEntry(process.pid, mark_)) strays_.insert(process.pid);
    if (process.session == pid_ || strays_.contains(process.pid)) {
      // Even if this process is dying, another scan is needed: it may have children that this scan
      // missed.
      members = true;
      kill(process.pid, SIGKILL);
    }
    if (adopted && process.zombie && waitpid(process.pid, nullptr, WNOHANG) > 0) {
      strays_.erase(process.pid);
    }
  }
  if (members || !ended) return false;
  waitpid(pid_, nullptr, WNOHANG);
  leaders.pids.erase(pid_);
  gone_ = true;
  return true;
}

}  // namespace drover
