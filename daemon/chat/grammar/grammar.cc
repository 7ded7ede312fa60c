#include "daemon/chat/grammar/grammar.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "lib/errors/failure.h"

namespace drover {

std::string Grammar::Literal(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || (c >= 0 && c < ' ')) {
      absl::StrAppendFormat(&quoted, "\\x%02X", c);
    } else {
      quoted += c;
    }
  }
  return quoted + "\"";
}

std::string Grammar::Declare() { return absl::StrCat("r", ++rules_); }

void Grammar::Define(const std::string& name, const std::string& body) {
  if (!full()) absl::StrAppend(&text_, name, " ::= ", body, "\n");
}

std::string Grammar::Rule(const std::string& body) {
  if (full()) return std::string(kNothing);
  std::string& name = by_body_[body];
  if (name.empty()) Define(name = Declare(), body);
  return name;
}

std::string Grammar::AnyOf(const std::vector<std::string>& choices) {
  return Rule(absl::StrJoin(choices, " | "));
}

// Does not use GBNF's {m,n}, whose compiled size grows with the count.
std::string Grammar::Repeat(const std::string& item, uint64_t least, uint64_t most) {
  const std::string one = Rule(item);
  return Rule(absl::StrCat(Exactly(one, least), " ",
                           most == kUnbounded ? one + "*" : UpTo(one, most - least)));
}

std::string Grammar::Exactly(const std::string& item, uint64_t count) {
  if (count <= 1) return count == 0 ? std::string(kNothing) : item;
  const std::string half = Exactly(item, count / 2);
  return Rule(absl::StrCat(half, " ", half, " ", count % 2 == 0 ? "" : item));
}

// Matches 0 to `count` items. A small count is a chain of rules, so the matcher tracks only one
// parse. A large count is halved, which keeps the number of rules small.
std::string Grammar::UpTo(const std::string& item, uint64_t count) {
  constexpr uint64_t kLongestChain = 256;
  if (count == 0 || full()) return std::string(kNothing);
  std::string& name = up_to_[{item, count}];
  if (name.empty()) {
    const uint64_t head = count <= kLongestChain ? 1 : count / 2;
    const std::string more = absl::StrCat(Exactly(item, head), " ", UpTo(item, count - head));
    name = AnyOf({more, UpTo(item, head - 1)});
  }
  return name;
}

std::string Grammar::List(const std::string& item, const std::string& separator, uint64_t least,
                          uint64_t most) {
  if (most == 0) return std::string(kNothing);
  const std::string rest = Repeat(absl::StrCat(separator, " ", item), least == 0 ? 0 : least - 1,
                                  most == kUnbounded ? most : most - 1);
  return Repeat(absl::StrCat(item, " ", rest), least == 0 ? 0 : 1, 1);
}

std::string Grammar::Until(std::string_view closer) {
  // A state machine, where state i means that the first i characters of the closer have matched.
  std::vector<std::string> states(closer.size());
  for (std::string& state : states) state = Declare();
  states.emplace_back(kNothing);
  for (size_t i = 0; i < closer.size(); ++i) {
    std::string body = absl::StrFormat("%s %s | [^\\x%02X\\x%02X] %s", Literal(closer.substr(i, 1)),
                                       states[i + 1], closer[0], closer[i], states[0]);
    if (i > 0) absl::StrAppend(&body, " | ", Literal(closer.substr(0, 1)), " ", states[1]);
    Define(states[i], body);
  }
  return states[0];
}

absl::StatusOr<std::string> Grammar::Finish(const std::string& root) const {
  if (full())
    return Failure(Reason::kInvalidArgument, "the schema is too large: its grammar is over 4 MiB");
  return absl::StrCat("root ::= ", root, "\n", text_);
}

}  // namespace drover
