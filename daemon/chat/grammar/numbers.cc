// Grammars for numbers between bounds, built from ranges of digits.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "absl/numeric/int128.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "daemon/chat/grammar/refusal.h"
#include "daemon/chat/grammar/scalars.h"

namespace drover {
namespace {

// A fixed-point number, in units of 10^-places.
using Fixed = absl::int128;

constexpr int kPlaces = 9;
constexpr double kLargestBound = 1e24;

Fixed PowerOfTen(size_t exponent) { return exponent == 0 ? 1 : 10 * PowerOfTen(exponent - 1); }

// The number with `places` decimals that is nearest to the bound and satisfies it. `inward` is 1
// for a lower bound, and -1 for an upper bound.
Fixed Within(const OrderedJson& bound, int inward, bool exclusive, int places) {
  if (bound.is_number_integer() && places == 0) {
    return (bound.is_number_unsigned() ? Fixed(bound.get<uint64_t>())
                                       : Fixed(bound.get<int64_t>())) +
           (exclusive ? inward : 0);
  }
  double value = bound.get<double>();
  if (value * inward > kLargestBound) Refuse("a bound beyond 1e24");
  value = std::clamp(exclusive ? std::nextafter(value, inward * 1e300) : value, -kLargestBound,
                     kLargestBound);
  std::array<char, 400> buffer{};
  const std::string text(buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(),
                                                      std::abs(value), std::chars_format::fixed)
                                            .ptr);
  const size_t point = std::min(text.find('.'), text.size());
  const std::string fraction =
      text.substr(std::min(point + 1, text.size())) + std::string(places, '0');
  Fixed size = 0;
  std::ignore = absl::SimpleAtoi(text.substr(0, point) + fraction.substr(0, places), &size);
  const bool cut = fraction.find_first_not_of('0', places) != std::string::npos;
  const int sign = value < 0 ? -1 : 1;
  return sign * size + (cut && sign == inward ? inward : 0);
}

// Matches the digit strings from `low` to `high`, which have the same length. A `fraction` may omit
// trailing zeros after its first digit.
std::string DigitsBetween(Grammar& grammar, const std::string& low, const std::string& high,
                          bool fraction, bool first = true) {
  const std::string zeros(low.size(), '0');
  const std::string nines(low.size(), '9');
  if (low == zeros && high == nines) {
    return grammar.Repeat("[0-9]", !fraction ? low.size() : first ? 1 : 0, low.size());
  }
  std::vector<std::string> choices;
  const auto add = [&](char from, char to, const std::string& rest_low,
                       const std::string& rest_high) {
    if (from > to) return;
    choices.push_back(absl::StrFormat(
        "[%c-%c] %s", from, to,
        DigitsBetween(grammar, rest_low.substr(1), rest_high.substr(1), fraction, false)));
  };
  add(low[0], low[0], low, low[0] == high[0] ? high : nines);
  add(static_cast<char>(low[0] + 1), static_cast<char>(high[0] - 1), zeros, nines);
  if (low[0] != high[0]) add(high[0], high[0], zeros, high);
  if (fraction && !first && low == zeros) choices.emplace_back(Grammar::kNothing);
  return grammar.AnyOf(choices);
}

std::string WholeNumbers(Grammar& grammar, Fixed low, Fixed high) {
  std::vector<std::string> choices;
  while (low <= high) {
    const Fixed last = std::min(high, PowerOfTen(absl::StrCat(low).size()) - 1);
    choices.push_back(DigitsBetween(grammar, absl::StrCat(low), absl::StrCat(last), false));
    low = last + 1;
  }
  return grammar.AnyOf(choices);
}

std::string Magnitudes(Grammar& grammar, Fixed low, Fixed high, int places) {
  if (places == 0) return WholeNumbers(grammar, low, high);
  const Fixed one = PowerOfTen(places);
  std::vector<std::string> choices;
  const auto add = [&](Fixed from, Fixed to, Fixed least, Fixed most) {
    if (from > to) return;
    const std::string digits = DigitsBetween(grammar, absl::StrCat(one + least).substr(1),
                                             absl::StrCat(one + most).substr(1), true);
    choices.push_back(WholeNumbers(grammar, from, to) + " " +
                      grammar.Repeat(R"("." )" + digits, least == 0 ? 0 : 1, 1));
  };
  add(low / one, low / one, low % one, low / one == high / one ? high % one : one - 1);
  add(low / one + 1, high / one - 1, 0, one - 1);
  if (low / one != high / one) add(high / one, high / one, 0, high % one);
  return grammar.AnyOf(choices);
}

}  // namespace

uint64_t CountOf(const OrderedJson& schema, const std::string& keyword, uint64_t fallback) {
  const OrderedJson& count = Field(schema, keyword);
  if (count.is_null()) return fallback;
  if (!count.is_number_unsigned())
    Refuse("\"", keyword, "\" that is not a whole number of 0 or more");
  return count.get<uint64_t>();
}

std::string NumberGrammar(Grammar& grammar, const OrderedJson& schema, bool integer) {
  if (schema.contains("multipleOf")) {
    if (schema["multipleOf"] != 1) Refuse("the keyword \"multipleOf\"");
    integer = true;
  }
  const int places = integer ? 0 : kPlaces;
  const auto bound = [&](const char* inclusive, const char* exclusive, int inward) {
    std::optional<Fixed> tightest;
    for (const char* keyword : {inclusive, exclusive}) {
      if (!schema.contains(keyword)) continue;
      if (!schema[keyword].is_number()) Refuse("\"", keyword, "\" that is not a number");
      const Fixed value = Within(schema[keyword], inward, keyword == exclusive, places);
      if (!tightest || (value - *tightest) * inward > 0) tightest = value;
    }
    return tightest;
  };
  const std::optional<Fixed> least = bound("minimum", "exclusiveMinimum", 1);
  const std::optional<Fixed> most = bound("maximum", "exclusiveMaximum", -1);
  if (!least && !most) {
    return grammar.Rule(
        absl::StrCat(R"("-"? ("0" | [1-9] [0-9]{0,17}))",
                     integer ? "" : R"( ("." [0-9]{1,17})? ([eE] [-+]? [0-9]{1,2})?)"));
  }
  // A missing bound is limited to 18 digits, like an unbounded number.
  const Fixed far = PowerOfTen(18 + places) - 1;
  const Fixed low = least.value_or(std::min(-far, most.value_or(0) * 10));
  const Fixed high = most.value_or(std::max(far, low * 10));
  if (low > high) Refuse("bounds that no number of up to ", places, " decimals fits");
  std::vector<std::string> choices;
  if (high >= 0) choices.push_back(Magnitudes(grammar, std::max<Fixed>(low, 0), high, places));
  if (low < 0)
    choices.push_back(R"("-" )" + Magnitudes(grammar, std::max<Fixed>(-high, 1), -low, places));
  return grammar.AnyOf(choices);
}

}  // namespace drover
