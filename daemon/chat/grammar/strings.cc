// Grammars for strings that are constrained by length, format or pattern.
#include "daemon/chat/grammar/formats.h"
#include "daemon/chat/grammar/refusal.h"
#include "daemon/chat/grammar/regex.h"
#include "daemon/chat/grammar/scalars.h"

namespace drover {
namespace {

std::string OfLength(Grammar& grammar, uint64_t least, uint64_t most, const Spelling& spelling) {
  const std::string& closer = spelling.closer;
  if (closer.empty()) return grammar.Repeat(AnyCharacter(spelling), least, most);
  if (least == 0 && most == kUnbounded) return grammar.Without({.anywhere = {closer}});
  // Characters are counted until one comes that could start the closer, such as "<".
  const std::string first = closer.substr(0, 1);
  const std::string one = Grammar::NoneOf(first);
  std::string counted = grammar.Repeat(one, least, most);
  if (most == 0 || closer.size() == 1) return counted;
  return grammar.AnyOf(
      {counted,
       absl::StrCat(grammar.Repeat(one, 0, most == kUnbounded ? most : most - 1), " ",
                    Grammar::Literal(first), " ",
                    grammar.Without({.anywhere = {closer}, .at_start = {closer.substr(1)}}))});
}

}  // namespace

std::string AnyCharacter(const Spelling& spelling) {
  if (spelling.quote == 0) return spelling.banned.empty() ? "." : Grammar::NoneOf(spelling.banned);
  // Excludes Unicode escapes of unpaired surrogates, since many parsers refuse them.
  return absl::StrCat(
      "([^", std::string(1, spelling.quote), R"(\\\x00-\x1F] | )",
      spelling.raw_breaks ? R"([\t\r\n] | "\\'" | )" : "",
      R"("\\" (["\\/bfnrt] | "u" ([0-9a-cA-CeEfF] [0-9a-fA-F] | [dD] [0-7] | [dD] [89abAB] [0-9a-fA-F]{2} "\\u" [dD] [c-fC-F]) [0-9a-fA-F]{2})))");
}

std::string StringGrammar(Grammar& grammar, const OrderedJson& schema, const Spelling& spelling) {
  const uint64_t least = CountOf(schema, "minLength", 0);
  const uint64_t most = CountOf(schema, "maxLength", kUnbounded);
  if (least > most) Refuse("a \"minLength\" above its \"maxLength\"");
  const FormatPatterns* format = FormatOf(schema);
  std::vector<std::string> regexes;
  if (schema.contains("pattern")) regexes.push_back(schema["pattern"]);
  if (format != nullptr) regexes.push_back(spelling.wide ? format->wide : format->usual);
  for (const std::string& regex : regexes) {
    try {
      return PatternGrammar(grammar, regex, spelling);
    } catch (const Refusal&) {
      // A valid pattern that no grammar can express is left to Validator.
      if (!Regex(regex).ok()) throw;
    }
  }
  return OfLength(grammar, least, most, spelling);
}

}  // namespace drover
