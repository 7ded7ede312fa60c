// Grammars for strings that are constrained by length, format or pattern.
#include "daemon/chat/grammar/refusal.h"
#include "daemon/chat/grammar/scalars.h"
#include "lib/text/display.h"

namespace drover {
namespace {

// A regex for each `format`. Each matches only valid values, including all the common ones.
const std::map<std::string, std::string>& FormatPatterns() {
  static const auto patterns = [] {
    const std::string date =
        R"(([12]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|(2000|(19|20)(0[48]|[2468][048]|[13579][26]))-02-29))";
    const std::string time =
        R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[-+]([01]\d|2[0-3]):[0-5]\d))";
    const std::string host = R"(([a-z0-9]{1,24}(-[a-z0-9]{1,12}){0,2}\.){1,3}[a-z]{2,12})";
    const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
    const std::string uuid = "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}";
    const std::string clock = R"(T(\d{1,6}H(\d{1,6}M(\d{1,6}S)?)?|\d{1,6}M(\d{1,6}S)?|\d{1,6}S))";
    return std::map<std::string, std::string>{
        {"date", date},
        {"time", time},
        {"date-time", date + "T" + time},
        {"duration", absl::StrCat(R"(P(\d{1,4}[YMW]|\d{1,6}D()", clock, ")?|", clock, ")")},
        {"email", R"([A-Za-z0-9_]{1,20}([-.+][A-Za-z0-9_]{1,20}){0,2}@)" + host},
        {"hostname", host},
        {"ipv4", absl::StrCat("(", octet, R"(\.){3})", octet)},
        {"ipv6", "([0-9a-f]{1,4}:){7}[0-9a-f]{1,4}"},
        {"uri", "https?://" + host + R"((:[1-9]\d{1,3})?(/[-\w.~/?=&+:]{0,400})?)"},
        {"uuid", uuid},
        {"uuid4", uuid}};
  }();
  return patterns;
}

std::string RegexOf(const OrderedJson& schema) {
  const std::string format = schema.value("format", "");
  if (schema.contains("pattern")) {
    // zod's pattern for "email" has two lookaheads. Use our own email pattern, which satisfies it.
    std::string pattern = schema["pattern"].get<std::string>();
    if (format != "email" || !pattern.starts_with(R"(^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+)"))
      return pattern;
  }
  if (!FormatPatterns().contains(format)) Refuse("the \"format\" ", Quoted(format));
  return FormatPatterns().at(format);
}

}  // namespace

std::string StringGrammar(Grammar& grammar, const OrderedJson& schema, Spelling spelling) {
  const uint64_t least = CountOf(schema, "minLength", 0);
  const uint64_t most = CountOf(schema, "maxLength", kUnbounded);
  if (least > most) Refuse("a \"minLength\" above its \"maxLength\"");
  if (!schema.contains("pattern") && !schema.contains("format")) {
    // Excludes Unicode escapes of surrogates, since many parsers refuse an unpaired one.
    return grammar.Repeat(
        spelling == Spelling::kBare
            ? "[^<]"
            : R"([^"\\\x00-\x1F] | "\\" (["\\/bfnrt] | "u" ([0-9a-cA-CeEfF] [0-9a-fA-F] | [dD] [0-7]) [0-9a-fA-F]{2}))",
        least, most);
  }
  const Pattern pattern = PatternGrammar(grammar, RegexOf(schema), spelling);
  if (pattern.shortest < static_cast<double>(least) ||
      (most != kUnbounded && pattern.longest > static_cast<double>(most))) {
    Refuse(
        R"("minLength" or "maxLength" beside a "pattern" or "format" that allows other lengths)");
  }
  return pattern.expression;
}

}  // namespace drover
