#include "client/cli/output.h"

#include <google/protobuf/json/json.h>

#include <algorithm>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "lib/text/display.h"
#include "lib/text/utf8.h"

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

std::string Table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], CountChars(row[i]));
  }
  std::string table;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      absl::StrAppend(&table, row[i], std::string(widths[i] - CountChars(row[i]) + 2, ' '));
    absl::StripTrailingAsciiWhitespace(&table);
    table += '\n';
  }
  return table;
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
