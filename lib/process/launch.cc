#include "lib/process/launch.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/process/v2/process.hpp>
#include <csignal>
#include <filesystem>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/errors/macros.h"
#include "lib/process/proc.h"

namespace drover {
namespace {

// Not passed on to children: systemd's sockets, and anything that leads to a secret.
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

// A Boost.Process initializer. It also binds the descriptors, because bind_fd is a bare dup2(),
// which leaves close-on-exec set if a descriptor already has its target number.
struct ExecSetup {
  pid_t parent = getpid();
  std::vector<std::pair<int, int>> descriptors;  // From, to.
  std::optional<cpu_set_t> cpus;
  const char* folder = nullptr;
  int death_signal = SIGKILL;

  // Runs between fork and exec, so it makes only async-signal-safe calls.
  boost::system::error_code on_exec_setup(boost::process::posix::default_launcher& /*launcher*/,
                                          const boost::process::filesystem::path& /*program*/,
                                          const char* const* /*argv*/) const {
    bool ok = setsid() >= 0 && prctl(PR_SET_PDEATHSIG, death_signal) == 0 && getppid() == parent;
    // Emulators such as QEMU lack this call. Most descendants can then still be found by session
    // id.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (folder != nullptr) ok = ok && chdir(folder) == 0;
    if (cpus) ok = ok && sched_setaffinity(0, sizeof *cpus, &*cpus) == 0;
    for (const auto& [from, to] : descriptors)
      ok = ok && dup2(from, to) >= 0 && fcntl(to, F_SETFD, 0) == 0;
    if (!ok) return {errno != 0 ? errno : ESRCH, boost::system::system_category()};

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    std::signal(SIGPIPE, SIG_DFL);
    const Fd score(open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC));
    std::ignore = write(score.get(), "1000", 4);
    return {};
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

// Opens a pty in raw mode, so that nothing is echoed or rewritten, and a line may have any length.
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

absl::Status OpenInputAndOutput(ChildSpec::Input input, Fd& in, Fd& out, Fd& their_in,
                                Fd& their_out) {
  if (input == ChildSpec::Input::kTerminal) {
    RETURN_IF_ERROR(OpenTerminal(out, their_out));
    in = Fd(fcntl(out.get(), F_DUPFD_CLOEXEC, 0));
    their_in = Fd(fcntl(their_out.get(), F_DUPFD_CLOEXEC, 0));
    return absl::OkStatus();
  }
  if (input == ChildSpec::Input::kPipe) {
    RETURN_IF_ERROR(OpenPair(false, their_in, in));
  } else {
    their_in = Fd(open("/dev/null", O_RDONLY | O_CLOEXEC));
  }
  return OpenPair(false, out, their_out);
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

absl::StatusOr<pid_t> ForkAndExec(const std::string& program, const ChildSpec& spec,
                                  const ExecSetup& setup) {
  const std::vector<const char*> environment = MergedEnvironment(spec.environment);
  std::vector<const char*> argv(spec.argv.size() + 1);
  std::ranges::transform(spec.argv, argv.begin(), &std::string::c_str);
  boost::process::posix::default_launcher launcher;
  launcher.env = environment.data();
  if (spec.channel_fd >= 0) launcher.fd_whitelist.push_back(spec.channel_fd);

  boost::system::error_code error;
  try {
    boost::asio::io_context unused(1);
    // Detached at once: a process object's wait and destructor can block in waitpid().
    launcher(unused, error, program, argv.data(), setup).detach();
  } catch (const boost::system::system_error& thrown) {
    // Making the process object fails before Linux 5.3, with the child already running.
    if (launcher.pid <= 0) error = thrown.code();
  }
  if (error) return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot run ", spec.argv[0]));
  return launcher.pid;
}

}  // namespace

absl::StatusOr<Launched> Launch(const ChildSpec& spec) {
  const std::string program = FindProgram(spec.argv[0]);
  if (program.empty()) return absl::NotFoundError(absl::StrCat(spec.argv[0], " is not in PATH"));

  Launched child;
  Fd out;
  Fd err;
  Fd their_in;
  Fd their_out;
  Fd their_err;
  Fd their_channel;
  RETURN_IF_ERROR(OpenInputAndOutput(spec.input, child.in, out, their_in, their_out));
  RETURN_IF_ERROR(OpenPair(false, err, their_err));
  child.stdin_name = DescriptorName(getpid(), their_in.get());
  child.output = OutputPump(std::move(out), std::move(err));

  ExecSetup setup{.descriptors = {{their_in.get(), 0}, {their_out.get(), 1}, {their_err.get(), 2}}};
  if (!spec.folder.empty()) setup.folder = spec.folder.c_str();
  // SIGCONT wakes the child if it is stopped, so that it can notice that its channel has closed.
  if (spec.outlives_us) setup.death_signal = SIGCONT;
  if (spec.channel_fd >= 0) {
    RETURN_IF_ERROR(OpenPair(true, child.channel, their_channel));
    setup.descriptors.emplace_back(their_channel.get(), spec.channel_fd);
  }
  if (!spec.cpus.empty()) {
    cpu_set_t& set = setup.cpus.emplace();
    for (const int cpu : spec.cpus) CPU_SET(cpu, &set);
  }
  ASSIGN_OR_RETURN(child.pid, ForkAndExec(program, spec, setup));
  return child;
}

}  // namespace drover
