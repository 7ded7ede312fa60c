// Grammars for numbers between bounds, built from ranges of digits, and for multiples.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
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
// Up to 259, so that a number of 40 digits still fits in a double.
constexpr std::string_view kWideExponent = R"(([01]? [0-9]{1,2} | "2" [0-5] [0-9]))";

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

// With `all_places`, every decimal is written.
std::string Magnitudes(Grammar& grammar, Fixed low, Fixed high, int places, bool all_places) {
  if (places == 0) return WholeNumbers(grammar, low, high);
  const Fixed one = PowerOfTen(places);
  std::vector<std::string> choices;
  const auto add = [&](Fixed from, Fixed to, Fixed least, Fixed most) {
    if (from > to) return;
    const std::string digits = DigitsBetween(grammar, absl::StrCat(one + least).substr(1),
                                             absl::StrCat(one + most).substr(1), !all_places);
    choices.push_back(WholeNumbers(grammar, from, to) + " " +
                      grammar.Repeat(R"("." )" + digits, least == 0 && !all_places ? 0 : 1, 1));
  };
  add(low / one, low / one, low % one, low / one == high / one ? high % one : one - 1);
  add(low / one + 1, high / one - 1, 0, one - 1);
  if (low / one != high / one) add(high / one, high / one, 0, high % one);
  return grammar.AnyOf(choices);
}

// The numbers from `low` to `high`. With `wide`, they may have more than `places` decimals.
std::string Between(Grammar& grammar, Fixed low, Fixed high, int places, bool wide) {
  std::vector<std::string> choices;
  const auto add = [&](std::string_view sign, Fixed least, Fixed most) {
    if (least > most) return;
    choices.push_back(absl::StrCat(sign, Magnitudes(grammar, least, most, places, false)));
    if (!wide || least == most) return;
    choices.push_back(
        absl::StrCat(sign, Magnitudes(grammar, least, most - 1, places, true), " [0-9]{1,17}"));
    // Models write small numbers with an exponent.
    if (const Fixed first = std::min<Fixed>(most / PowerOfTen(places), 9); least <= 1 && first > 0)
      choices.push_back(
          absl::StrCat(sign, "[1-", first, R"(] ("." [0-9]{1,17})? "e-" "0"? [1-9] [0-9]?)"));
  };
  add("", std::max<Fixed>(low, 0), high);
  add(R"("-" )", std::max<Fixed>(-high, 1), -low);
  return grammar.AnyOf(choices);
}

// A `multipleOf`, as `units` times 10^-places.
struct Step {
  int units = 1;
  int places = 0;
};

// Returns nothing if there is no `multipleOf`, or one with too many digits for a grammar.
std::optional<Step> StepOf(const OrderedJson& schema, bool integer) {
  constexpr double kMostUnits = 1000;
  if (!schema.contains("multipleOf")) return std::nullopt;
  const auto step = schema["multipleOf"].get<double>();
  if (step <= 0) Refuse("a \"multipleOf\" that is not above 0");
  for (int places = 0; places <= kPlaces; ++places) {
    const auto scale = static_cast<int>(PowerOfTen(places));
    const double units = std::round(step * scale);
    if (units > kMostUnits || units / scale != step) continue;
    const auto whole = static_cast<int>(units);
    return integer ? Step{whole / std::gcd(whole, scale), 0} : Step{whole, places};
  }
  return std::nullopt;
}

// What may follow digits that leave `rest` when divided by `units`, with `places` decimals still
// unwritten. Empty if nothing fits.
std::string DecimalsOfMultiple(Grammar& grammar, int units, int rest, int places,
                               std::map<std::pair<int, int>, std::string>& known) {
  const auto [entry, added] = known.try_emplace({rest, places});
  if (!added) return entry->second;
  std::vector<std::string> choices;
  if (rest * PowerOfTen(places) % units == 0) choices.emplace_back(Grammar::kNothing);
  for (int digit = 0; digit < 10 && places > 0; ++digit) {
    const std::string more =
        DecimalsOfMultiple(grammar, units, (rest * 10 + digit) % units, places - 1, known);
    if (!more.empty()) choices.push_back(absl::StrCat("\"", digit, "\" ", more));
  }
  return entry->second = choices.empty() ? "" : grammar.AnyOf(choices);
}

// The multiples of `step` that are 1 or more, or with `small`, 0 or more. It is a state machine
// whose state is the remainder of the digits so far.
std::string Multiples(Grammar& grammar, Step step, bool small) {
  std::vector<std::string> states(step.units);
  for (std::string& state : states) state = grammar.Declare();
  std::map<std::pair<int, int>, std::string> known;
  const auto endings = [&](int rest) {
    std::vector<std::string> choices;
    if (rest * PowerOfTen(step.places) % step.units == 0) choices.emplace_back(Grammar::kNothing);
    for (int digit = 0; digit < 10 && step.places > 0; ++digit) {
      const std::string more = DecimalsOfMultiple(
          grammar, step.units, (rest * 10 + digit) % step.units, step.places - 1, known);
      if (!more.empty()) choices.push_back(absl::StrCat("\".", digit, "\" ", more));
    }
    return choices;
  };
  const auto with_digits = [&](std::vector<std::string> choices, int rest, int first) {
    for (int digit = first; digit < 10; ++digit)
      choices.push_back(absl::StrCat("\"", digit, "\" ", states[(rest * 10 + digit) % step.units]));
    return grammar.AnyOf(choices);
  };
  for (int rest = 0; rest < step.units; ++rest)
    grammar.Define(states[rest], with_digits(endings(rest), rest, 0));
  std::vector<std::string> zero;
  if (small) zero.push_back(R"("0" )" + grammar.AnyOf(endings(0)));
  return with_digits(zero, 0, 1);
}

// Lists the multiples if they are few. Otherwise only their sign is held to the bounds.
std::string MultiplesBetween(Grammar& grammar, Step step, Fixed low, Fixed high) {
  constexpr int kMostListed = 2000;
  if ((high - low) / step.units > kMostListed) {
    const bool small = low < PowerOfTen(step.places) && high > -PowerOfTen(step.places);
    return (low >= 0 ? "" : high <= 0 ? R"("-" )" : R"("-"? )") + Multiples(grammar, step, small);
  }
  std::vector<std::string> choices;
  for (Fixed value = low / step.units * step.units; value <= high; value += step.units) {
    if (value >= low) choices.push_back(Between(grammar, value, value, step.places, false));
  }
  if (choices.empty()) Refuse("bounds that no multiple of \"multipleOf\" fits");
  return grammar.AnyOf(choices);
}

}  // namespace

uint64_t CountOf(const OrderedJson& schema, const std::string& keyword, uint64_t fallback) {
  const OrderedJson& count = Field(schema, keyword);
  if (count.is_null()) return fallback;
  if (!count.is_number() || count < 0 || count > 1e19 || count != count.get<uint64_t>())
    Refuse("\"", keyword, "\" that is not a whole number of 0 or more");
  return count.get<uint64_t>();
}

std::string NumberGrammar(Grammar& grammar, const OrderedJson& schema, bool integer, bool wide) {
  const std::optional<Step> step = StepOf(schema, integer);
  const int places = step ? step->places : integer ? 0 : kPlaces;
  const auto bound = [&](const char* inclusive, const char* exclusive, int inward) {
    std::optional<Fixed> tightest;
    for (const char* keyword : {inclusive, exclusive}) {
      // In old drafts, the exclusive keyword is a boolean that modifies the other.
      if (!schema.contains(keyword) || schema[keyword].is_boolean()) continue;
      if (!schema[keyword].is_number()) Refuse("\"", keyword, "\" that is not a number");
      const Fixed value = Within(schema[keyword], inward,
                                 keyword == exclusive || Field(schema, exclusive) == true, places);
      if (!tightest || (value - *tightest) * inward > 0) tightest = value;
    }
    return tightest;
  };
  const std::optional<Fixed> least = bound("minimum", "exclusiveMinimum", 1);
  const std::optional<Fixed> most = bound("maximum", "exclusiveMaximum", -1);
  if (!least && !most && !step) {
    const int digits = wide ? 39 : 17;
    const std::string number = absl::StrCat(R"("-"? ("0" | [1-9] [0-9]{0,)", digits, "})");
    if (integer) return grammar.Rule(number);
    return grammar.Rule(absl::StrCat(number, R"( ("." [0-9]{1,)", digits, "})? ([eE] [-+]? ",
                                     wide ? kWideExponent : "[0-9]{1,2}", ")?"));
  }
  // A missing bound is a limit on the digits.
  const Fixed far = PowerOfTen((wide ? 27 : 18) + places) - 1;
  const Fixed low = least.value_or(std::min(-far, most.value_or(0) * 10));
  const Fixed high = most.value_or(std::max(far, low * 10));
  if (low > high) Refuse("bounds that no number of up to ", places, " decimals fits");
  if (step && step->units > 1) return MultiplesBetween(grammar, *step, low, high);
  const bool any_decimals = wide && !step && !integer;
  std::string numbers = Between(grammar, low, high, places, any_decimals);
  if (!any_decimals || most || low > PowerOfTen(places)) return numbers;
  return grammar.AnyOf(
      {numbers, absl::StrCat(R"([1-9] ("." [0-9]{1,17})? [eE] "+"? )", kWideExponent)});
}

}  // namespace drover
