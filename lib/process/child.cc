#include "lib/process/child.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <mutex>

#include <termios.h>
#include <unistd.h>
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "lib/errors/macros.h"
#include "lib/process/proc.h"

namespace drover {
namespace {

// The children that some Child will reap, which a sweep for orphans must leave alone.
struct Leaders {
  std::mutex mutex;
  std::set<pid_t> pids;
  uint64_t started = 0;
};

Leaders& AllLeaders() {
  static auto* const leaders = new Leaders;
  return *leaders;
}

constexpr unsigned kCloseOnExec = 4;  // CLOSE_RANGE_CLOEXEC, which older headers lack.

// What is ours alone: systemd's sockets, and whatever leads to a key.
constexpr auto kPrivateVariables = std::to_array<std::string_view>(
    {"NOTIFY_SOCKET=", "WATCHDOG_", "LISTEN_",
     "CREDENTIALS_DIRECTORY=", "JOURNAL_STREAM=", "HF_TOKEN=", "DROVER_API_KEY="});

std::string FindProgram(const std::string& name) {
  if (absl::StrContains(name, '/')) return name;
  const char* path = std::getenv("PATH");
  for (const std::string_view folder :
       absl::StrSplit(path != nullptr ? path : "/usr/bin:/bin", ':', absl::SkipEmpty())) {
    std::string file = absl::StrCat(folder, "/", name);
    if (std::error_code error;
        access(file.c_str(), X_OK) == 0 && !std::filesystem::is_directory(file, error))
      return file;
  }
  return "";
}

// Runs between fork and exec, so it makes only plain system calls.
struct ExecSetup {
  pid_t parent = getpid();
  std::vector<std::pair<int, int>> descriptors;  // From, to.
  std::optional<cpu_set_t> cpus;
  const char* folder = nullptr;
  int death_signal = SIGKILL;
  int64_t most_descriptors = std::min<int64_t>(sysconf(_SC_OPEN_MAX), 1 << 17);

  // Returns only if it fails, with errno set.
  void Exec(const char* program, char* const* argv, char* const* environment) const {
    bool ok = setsid() >= 0 && prctl(PR_SET_PDEATHSIG, death_signal) == 0 && getppid() == parent;
    prctl(PR_SET_CHILD_SUBREAPER, 1);  // Emulators lack it, and the session still leads to most.
    if (folder != nullptr) ok = ok && chdir(folder) == 0;
    if (cpus) ok = ok && sched_setaffinity(0, sizeof *cpus, &*cpus) == 0;
    // gRPC and Asio leave theirs open. Before Linux 5.11, one at a time.
    if (syscall(SYS_close_range, 3, ~0U, kCloseOnExec) != 0) {
      for (int fd = 3; fd < most_descriptors; ++fd) fcntl(fd, F_SETFD, FD_CLOEXEC);
    }
    for (const auto& [from, to] : descriptors) {
      ok = ok && dup2(from, to) >= 0 && fcntl(to, F_SETFD, 0) == 0;
    }
    if (!ok) return;

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    std::signal(SIGPIPE, SIG_DFL);
    const Fd score(open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC));
    std::ignore = write(score.get(), "1000", 4);
    execve(program, argv, environment);
  }
};

absl::Status OpenPair(bool socket, Fd& ours, Fd& theirs) {
  std::array<int, 2> ends{};
  const int result = socket ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data())
                            : pipe2(ends.data(), O_CLOEXEC);
  if (result != 0) return absl::ErrnoToStatus(errno, "cannot open a pipe");
  ours = Fd(ends[0]);
  theirs = Fd(ends[1]);
  return absl::OkStatus();
}

// Raw, so that nothing is echoed or rewritten, and a line may have any length.
absl::Status OpenTerminal(Fd& ours, Fd& theirs) {
  ours = Fd(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  std::array<char, 64> name{};
  if (ours.valid() && unlockpt(ours.get()) == 0 &&
      ptsname_r(ours.get(), name.data(), name.size()) == 0) {
    theirs = Fd(open(name.data(), O_RDWR | O_NOCTTY | O_CLOEXEC));
  }
  termios mode{};
  if (!theirs.valid() || tcgetattr(theirs.get(), &mode) != 0)
    return absl::ErrnoToStatus(errno, "cannot open a terminal");
  cfmakeraw(&mode);
  tcsetattr(theirs.get(), TCSANOW, &mode);
  return absl::OkStatus();
}

absl::Status OpenInputAndOutput(ChildSpec::Input input, Child& child, Fd& their_in, Fd& their_out) {
  if (input == ChildSpec::Input::kTerminal) {
    RETURN_IF_ERROR(OpenTerminal(child.out, their_out));
    child.in = Fd(fcntl(child.out.get(), F_DUPFD_CLOEXEC, 0));
    their_in = Fd(fcntl(their_out.get(), F_DUPFD_CLOEXEC, 0));
    return absl::OkStatus();
  }
  if (input == ChildSpec::Input::kPipe) {
    RETURN_IF_ERROR(OpenPair(false, their_in, child.in));
  } else {
    their_in = Fd(open("/dev/null", O_RDONLY | O_CLOEXEC));
  }
  return OpenPair(false, child.out, their_out);
}

std::filesystem::path DescriptorName(pid_t pid, int fd) {
  std::error_code error;
  return std::filesystem::read_symlink(absl::StrCat("/proc/", pid, "/fd/", fd), error);
}

std::vector<const char*> MergedEnvironment(const std::vector<std::string>& added) {
  std::vector<const char*> entries;
  entries.reserve(added.size());
  for (const std::string& entry : added) entries.push_back(entry.c_str());
  for (char** ours = environ; *ours != nullptr; ++ours) {
    const auto replaces = [&](std::string_view entry) {
      return absl::StartsWith(*ours, entry.substr(0, entry.find('=') + 1));
    };
    const auto hides = [&](std::string_view name) { return absl::StartsWith(*ours, name); };
    if (std::ranges::none_of(added, replaces) && std::ranges::none_of(kPrivateVariables, hides))
      entries.push_back(*ours);
  }
  entries.push_back(nullptr);
  return entries;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Child>> Child::Start(const ChildSpec& spec) {
  const std::string& name = spec.argv.front();
  const std::string program = FindProgram(name);
  if (program.empty()) return absl::NotFoundError(absl::StrCat(name, " is not in PATH"));

  std::unique_ptr<Child> child(new Child);
  Fd input;
  Fd their_out;
  Fd their_err;
  Fd their_channel;
  RETURN_IF_ERROR(OpenInputAndOutput(spec.input, *child, input, their_out));
  child->input_ = DescriptorName(getpid(), input.get());
  RETURN_IF_ERROR(OpenPair(false, child->err, their_err));
  ExecSetup setup{.descriptors = {{input.get(), 0}, {their_out.get(), 1}, {their_err.get(), 2}}};
  if (!spec.folder.empty()) setup.folder = spec.folder.c_str();
  // A stopped process could not notice its channel.
  if (spec.outlives_us) setup.death_signal = SIGCONT;

  if (spec.channel_fd >= 0) {
    RETURN_IF_ERROR(OpenPair(true, child->channel, their_channel));
    setup.descriptors.emplace_back(their_channel.get(), spec.channel_fd);
  }
  if (!spec.cpus.empty()) {
    cpu_set_t& set = setup.cpus.emplace();
    for (const int cpu : spec.cpus) CPU_SET(cpu, &set);
  }

  Leaders& leaders = AllLeaders();
  const std::scoped_lock lock(leaders.mutex);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // Under a name of our own, so that a child that starts families keeps ours in them.
  child->mark_ = absl::StrCat("DROVER_FAMILY_", getpid(), "=", ++leaders.started);
  std::vector<std::string> added = spec.environment;
  added.push_back(child->mark_);
  const std::vector<const char*> environment = MergedEnvironment(added);
  std::vector<const char*> argv(spec.argv.size() + 1);
  std::ranges::transform(spec.argv, argv.begin(), &std::string::c_str);

  // Closed by a successful exec; otherwise it brings the error.
  Fd outcome;
  Fd their_outcome;
  RETURN_IF_ERROR(OpenPair(false, outcome, their_outcome));
  child->pid_ = fork();
  if (child->pid_ == 0) {
    setup.Exec(program.c_str(), const_cast<char* const*>(argv.data()),
               const_cast<char* const*>(environment.data()));
    const int error = errno;
    std::ignore = write(their_outcome.get(), &error, sizeof error);
    _exit(127);
  }
  int error = child->pid_ < 0 ? errno : 0;
  their_outcome = Fd();
  while (read(outcome.get(), &error, sizeof error) < 0 && errno == EINTR) {
  }
  if (error != 0) {
    if (child->pid_ > 0) waitpid(child->pid_, nullptr, 0);
    return absl::ErrnoToStatus(error, absl::StrCat("cannot run ", name));
  }
  child->gone_ = false;
  child->exited = Fd(static_cast<int>(syscall(SYS_pidfd_open, child->pid_, 0)));
  leaders.pids.insert(child->pid_);
  return child;
}

Child::~Child() {
  if (KillAndReap()) return;
  const std::scoped_lock lock(AllLeaders().mutex);
  AllLeaders().pids.erase(pid_);
}

std::optional<ExitStatus> Child::Status() {
  // Not reaped yet, so that its pid, which is also the session's id, is not given to another.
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
  const std::scoped_lock lock(leaders.mutex);
  bool members = false;
  for (const ProcessInfo& process : ListProcesses()) {
    if (leaders.pids.contains(process.pid)) continue;
    const bool adopted = process.parent == getpid() && process.session != getsid(0);
    if (adopted && HasEnvironmentEntry(process.pid, mark_)) strays_.insert(process.pid);
    if (process.session == pid_ || strays_.contains(process.pid)) {
      // Even one that ends now asks for another look: its children may be new to us.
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
