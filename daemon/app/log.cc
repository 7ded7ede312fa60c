#include "daemon/app/log.h"

#include <spdlog/async.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/dist_sink.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <future>

#include "absl/base/no_destructor.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink_registry.h"
#include "absl/strings/str_cat.h"
#include "lib/text/display.h"

namespace drover {
namespace {

constexpr size_t kQueuedLines = 4096;

class SyslogPriority final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/,
              spdlog::memory_buf_t& out) override {
    out.push_back("7764322"[message.level]);
  }

  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<SyslogPriority>();
  }
};

bool StderrIsJournal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat info{};
  return stream != nullptr && fstat(STDERR_FILENO, &info) == 0 &&
         stream == absl::StrCat(info.st_dev, ":", info.st_ino);
}

// Says where lines are missing, once stderr is read again. Runs on the log's thread.
class GapReporter final : public spdlog::sinks::dist_sink_st {
 public:
  explicit GapReporter(spdlog::details::thread_pool& queue) : queue_(queue) {
    add_sink(std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    dist_sink::sink_it_(message);
    const size_t dropped = queue_.discard_counter();
    if (dropped == reported_ || queue_.queue_size() > kQueuedLines / 2) return;
    const std::string notice = absl::StrCat(dropped - std::exchange(reported_, dropped),
                                            " log lines were dropped, because stderr was not read");
    dist_sink::sink_it_({message.logger_name, spdlog::level::warn, notice});
  }

  spdlog::details::thread_pool& queue_;
  size_t reported_ = 0;
};

// gRPC logs through Abseil, which would write to stderr from gRPC's own threads.
class AbseilSink final : public absl::LogSink {
  void Send(const absl::LogEntry& entry) override {
    spdlog::log(entry.log_severity() >= absl::LogSeverity::kWarning ? spdlog::level::warn
                                                                    : spdlog::level::debug,
                "{}: {}", entry.source_basename(), Printable(entry.text_message()));
  }
};

AbseilSink abseil_sink;

std::shared_ptr<spdlog::logger> QueuedLogger(std::string name, spdlog::sink_ptr sink) {
  return std::make_shared<spdlog::async_logger>(std::move(name), std::move(sink),
                                                spdlog::thread_pool(),
                                                spdlog::async_overflow_policy::discard_new);
}

}  // namespace

void StartLog() {
  // The thread inherits this mask, so that it never takes a signal that is meant for the daemon.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  spdlog::init_thread_pool(kQueuedLines, 1);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);

  spdlog::set_default_logger(
      QueuedLogger("droverd", std::make_shared<GapReporter>(*spdlog::thread_pool())));
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<SyslogPriority>('*').set_pattern(
      StderrIsJournal() ? "<%*>%v" : "%Y-%m-%d %H:%M:%S.%e %^%l%$ %v");
  spdlog::set_formatter(std::move(formatter));
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(&abseil_sink);
}

void PrintLine(std::string_view text) {
  static const auto logger = [] {
    auto made = QueuedLogger("stdout", std::make_shared<spdlog::sinks::stdout_sink_st>());
    made->set_pattern("%v");
    return made;
  }();
  logger->info(text);
}

uint64_t DroppedLogLines() { return spdlog::thread_pool()->discard_counter(); }

void EndLog(int exit_code) {
  absl::RemoveLogSink(&abseil_sink);
  // Never freed: TSan cannot see how the prebuilt spdlog and Abseil order other threads' use of it.
  static const absl::NoDestructor logger(spdlog::default_logger());
  const std::future<void> written = std::async(std::launch::async, spdlog::shutdown);
  if (written.wait_for(std::chrono::seconds(2)) == std::future_status::timeout)
    std::_Exit(exit_code);
}

void SetLogLevel(const std::string& level) { spdlog::set_level(spdlog::level::from_str(level)); }

}  // namespace drover
