#include "daemon/app/log.h"

#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>
#include "absl/strings/str_cat.h"

namespace drover {
namespace {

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

}  // namespace

void StartLog() {
  spdlog::set_default_logger(spdlog::stderr_color_mt("droverd"));
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<SyslogPriority>('*').set_pattern(
      StderrIsJournal() ? "<%*>%v" : "%Y-%m-%d %H:%M:%S.%e %^%l%$ %v");
  spdlog::set_formatter(std::move(formatter));
}

void SetLogLevel(const std::string& level) { spdlog::set_level(spdlog::level::from_str(level)); }

}  // namespace drover
