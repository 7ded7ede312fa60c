#include "daemon/chat/grammar/formats.h"

#include <map>

#include "absl/strings/str_cat.h"

namespace drover {
namespace {

std::map<std::string, FormatPatterns> MakeFormats() {
  const std::string day =
      R"(-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))";
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  const std::string date = absl::StrCat(R"(([12]\d{3})", day, "|(2000|(19|20)", fourth, ")-02-29)");
  const std::string any_date =
      absl::StrCat(R"((\d{4})", day, R"(|(\d\d)", fourth, "|(00|", fourth, ")00)-02-29)");
  const std::string minute = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = absl::StrCat(minute, R"(:[0-5]\d(\.\d{1,6})?(Z|[-+])", minute, ")");
  const std::string any_time =
      absl::StrCat(minute, R"(:([0-5]\d|60)(\.\d+)?([Zz]|[-+])", minute, ")");
  const std::string host = R"(([a-z0-9]{1,24}(-[a-z0-9]{1,12}){0,2}\.){1,3}[a-z]{2,12})";
  const std::string label = "[A-Za-z0-9]+(-+[A-Za-z0-9]+)*";
  const std::string any_host = absl::StrCat(label, R"((\.)", label, R"()*\.?)");
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string ipv4 = absl::StrCat("(", octet, R"(\.){3})", octet);
  const std::string hex = "[0-9A-Fa-f]";
  const std::string group = hex + "{1,4}";
  const std::string uuid = "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}";
  const std::string clock = R"(T(\d{1,6}H(\d{1,6}M(\d{1,6}S)?)?|\d{1,6}M(\d{1,6}S)?|\d{1,6}S))";
  const std::string any_clock = R"(T(\d+([.,]\d+)?[HMS]){1,3})";
  std::map<std::string, FormatPatterns> formats = {
      {"date", {date, any_date}},
      {"time", {time, any_time}},
      {"date-time", {date + "T" + time, any_date + "[Tt]" + any_time}},
      {"duration",
       {absl::StrCat(R"(P(\d{1,4}[YMW]|\d{1,6}D()", clock, ")?|", clock, ")"),
        absl::StrCat(R"(P((\d+[YMWD]){1,4}()", any_clock, ")?|", any_clock, ")")}},
      {"email",
       {R"([A-Za-z0-9_]{1,20}([-.+][A-Za-z0-9_]{1,20}){0,2}@)" + host,
        absl::StrCat(R"(([^@" ]+|"[^\n]*")@()", any_host, R"(|\[[^\] ]+\]))")}},
      {"hostname", {host, any_host}},
      {"ipv4", {ipv4, ipv4}},
      {"ipv6",
       {"([0-9a-f]{1,4}:){7}[0-9a-f]{1,4}",
        absl::StrCat("(", group, ":){6}(", group, ":", group, "|", ipv4, ")|(", group, "(:", group,
                     "){0,6})?::((", group, ":){0,6}(", group, "|", ipv4, "))?")}},
      {"uri",
       {"https?://" + host + R"((:[1-9]\d{1,3})?(/[-\w.~/?=&+:]{0,400})?)",
        R"([A-Za-z][-A-Za-z0-9+.]*:[^\x00-\x20"<>\\]*)"}},
      {"uuid", {uuid, absl::StrCat(hex, "{8}(-", hex, "{4}){3}-", hex, "{12}")}},
      {"uuid4",
       {uuid,
        absl::StrCat(hex, "{8}-", hex, "{4}-4", hex, "{3}-[89ABab]", hex, "{3}-", hex, "{12}")}}};
  for (auto& [name, patterns] : formats) patterns.wide = absl::StrCat("^(", patterns.wide, ")$");
  return formats;
}

}  // namespace

const FormatPatterns* FormatOf(const OrderedJson& schema) {
  static const std::map<std::string, FormatPatterns> formats = MakeFormats();
  const OrderedJson& name = Field(schema, "format");
  const auto found = name.is_string() ? formats.find(name) : formats.end();
  return found == formats.end() ? nullptr : &found->second;
}

}  // namespace drover
