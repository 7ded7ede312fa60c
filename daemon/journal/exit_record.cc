#include "daemon/journal/exit_record.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <atomic>
#include <csignal>
#include <fstream>
#include <tuple>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/process/exit_status.h"
#include "lib/text/display.h"

namespace drover {
namespace {

// The record is "KIND SIGNAL PID DETAIL", padded so that rewriting it needs no new disk space. The
// kind is R while the daemon runs, with the machine's boot id as the detail; S once it has stopped,
// with the reason; or C after a crash.
constexpr size_t kRecordBytes = 256;
constexpr std::array kFatalSignals = {SIGSEGV, SIGABRT, SIGBUS, SIGFPE, SIGILL};

std::atomic<int> record_fd = -1;
std::array<struct sigaction, NSIG> earlier_actions;

void OnFatalSignal(int signal, siginfo_t* info, void* /*context*/) {
  const std::array<char, 4> start = {'C', ' ', static_cast<char>('0' + signal / 10),
                                     static_cast<char>('0' + signal % 10)};
  std::ignore = pwrite(record_fd, start.data(), start.size(), 0);
  sigaction(signal, &earlier_actions[signal], nullptr);
  // A fault comes again by itself once this returns.
  if (info->si_code <= 0) raise(signal);
}

std::string BootId() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id;
}

DaemonExit ParseRecord(std::string_view record) {
  const std::vector<std::string_view> fields =
      absl::StrSplit(absl::StripAsciiWhitespace(record), absl::MaxSplits(' ', 3));
  int signal = 0;
  int pid = 0;
  if (fields.size() < 3 || !absl::SimpleAtoi(fields[1], &signal) ||
      !absl::SimpleAtoi(fields[2], &pid))
    return {};
  const std::string detail = fields.size() > 3 ? Printable(fields[3]) : "";
  const std::string daemon = absl::StrCat("the daemon (pid ", pid, ") ");
  if (fields[0] == "S") return {DaemonExit::kStopped, absl::StrCat(daemon, "stopped ", detail)};
  if (fields[0] == "C") {
    return {DaemonExit::kCrashed,
            absl::StrCat(daemon, "crashed with ", ExitStatus{.signal = signal}.ToString())};
  }
  return {DaemonExit::kKilled,
          daemon + (detail == BootId() ? "was killed, as by SIGKILL or the out-of-memory killer"
                                       : "was running when the machine lost power or was reset")};
}

}  // namespace

ExitRecord::ExitRecord(const std::filesystem::path& folder)
    : file_(open((folder / "last-exit").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR)) {
  std::string record(kRecordBytes, ' ');
  if (pread(file_.get(), record.data(), record.size(), 0) > 0) previous_ = ParseRecord(record);
  Write(BootId(), 'R');
  record_fd = file_.get();
  struct sigaction action{};
  action.sa_sigaction = OnFatalSignal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : kFatalSignals) sigaction(signal, &action, &earlier_actions[signal]);
}

ExitRecord::~ExitRecord() {
  for (const int signal : kFatalSignals) sigaction(signal, &earlier_actions[signal], nullptr);
  record_fd = -1;
}

void ExitRecord::OnStopped(std::string_view why) { Write(why, 'S'); }

// A record that cannot be written only leaves the next run without the reason.
void ExitRecord::Write(std::string_view detail, char kind) {
  std::string record = absl::StrCat(std::string(1, kind), " 00 ", getpid(), " ", detail);
  record.resize(kRecordBytes, ' ');
  record.back() = '\n';
  if (pwrite(file_.get(), record.data(), record.size(), 0) > 0) fdatasync(file_.get());
}

}  // namespace drover
