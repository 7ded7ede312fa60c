#include "client/cli/output.h"

#include <google/protobuf/json/json.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "lib/text/display.h"

namespace drover::cli {

CallOptions QuickCall() { return {.timeout = absl::Seconds(10)}; }

ExitCode Report(const absl::Status& status) {
  const ErrorDetails details = DetailsOf(status);
  std::string line = "drover: " + Printable(status.message(), 2000);
  if (!details.reason.empty())
    absl::StrAppend(&line, " [", details.reason, ", request ", details.request_id, "]");
  if (details.retry_after)
    absl::StrAppend(&line, " Try again in ", HumanDuration(*details.retry_after), ".");
  std::cerr << line << '\n';
  return absl::IsUnavailable(status) && details.reason.empty() ? kUnreachable : kFailed;
}

std::string Table(const TableRows& rows) {
  constexpr size_t kUsualWidth = 80;
  winsize terminal{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal);
  return FormatTable(rows, std::max<size_t>(terminal.ws_col, kUsualWidth));
}

std::string ForTerminal(std::string text, int fd) {
  if (isatty(fd) == 0) return text;
  std::erase_if(text, [](char c) { return absl::ascii_iscntrl(c) && c != '\n' && c != '\t'; });
  return text;
}

std::string ToJson(const google::protobuf::Message& message, bool one_line) {
  google::protobuf::json::PrintOptions options;
  options.add_whitespace = !one_line;
  options.always_print_fields_with_no_presence = true;
  options.preserve_proto_field_names = true;
  std::string json;
  google::protobuf::json::MessageToJsonString(message, &json, options).IgnoreError();
  return one_line ? json + "\n" : json;
}

std::string EnumWord(std::string_view name, std::string_view prefix) {
  return absl::AsciiStrToLower(absl::StrReplaceAll(name, {{prefix, ""}, {"_", "-"}}));
}

absl::Duration SpanOf(const google::protobuf::Duration& span) {
  return absl::Seconds(span.seconds()) + absl::Nanoseconds(span.nanos());
}

std::string LocalTime(const google::protobuf::Timestamp& time) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%E3S",
                          absl::FromUnixSeconds(time.seconds()) + absl::Nanoseconds(time.nanos()),
                          absl::LocalTimeZone());
}

}  // namespace drover::cli
