#include "daemon/chat/grammar/notation.h"

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "lib/text/utf8.h"

namespace drover {

Speller::Speller(Grammar& grammar, const Notation& notation, bool wide)
    : grammar_(grammar),
      python_(notation.python),
      wide_(wide),
      bare_{{"", {.banned = " \t\r\n:=,<>(){}[]\"'", .wide = wide}}} {
  if (!notation.quote.empty()) {
    strings_ = {{notation.quote, {.closer = notation.quote, .wide = wide}}};
    keys_ = {bare_[0], {notation.quote, {.banned = notation.quote.substr(0, 1), .wide = wide}}};
    return;
  }
  strings_ = {{"\"", {.quote = '"', .raw_breaks = python_, .wide = wide}}};
  if (python_) strings_.push_back({"'", {.quote = '\'', .raw_breaks = true, .wide = wide}});
  keys_ = strings_;
}

template <typename Inside>
std::string Speller::InEach(const std::vector<Form>& forms, const Inside& inside) {
  std::vector<std::string> choices;
  for (const Form& form : forms) {
    const std::string quote = Grammar::Literal(form.quote);
    choices.push_back(absl::StrCat(quote, " ", inside(form.spelling), " ", quote));
  }
  return grammar_.AnyOf(choices);
}

std::string Speller::String(const OrderedJson& schema) {
  return InEach(strings_,
                [&](const Spelling& one) { return StringGrammar(grammar_, schema, one); });
}

std::string Speller::Text(const std::string& text, const std::vector<Form>& forms) {
  const std::string json = OrderedJson(text).dump();
  std::vector<std::string> choices;
  for (const Form& form : forms) {
    std::string inside = form.spelling.quote == 0 ? text : json.substr(1, json.size() - 2);
    if (form.spelling.quote == '\'') absl::StrReplaceAll({{"'", "\\'"}, {"\\\"", "\""}}, &inside);
    choices.push_back(Grammar::Literal(form.quote + inside + form.quote));
  }
  return choices.size() == 1 ? choices[0] : grammar_.AnyOf(choices);
}

std::string Speller::Fixed(const OrderedJson& value) {
  if (value.is_string()) return Text(value, strings_);
  if (value.is_structured() && wide_) {
    std::vector<std::string> items;
    for (const auto& [key, item] : value.items())
      items.push_back((value.is_object() ? Key(key, false) + R"( ":" " "? )" : "") + Fixed(item));
    return absl::StrCat(value.is_object() ? R"("{" ws )" : R"("[" ws )",
                        absl::StrJoin(items, R"( "," ws )"),
                        value.is_object() ? R"( ws "}")" : R"( ws "]")");
  }
  std::string json = Grammar::Literal(value.dump());
  if (!python_ || value.is_number()) return json;
  return grammar_.AnyOf({json, Grammar::Literal(value.is_null() ? "None"
                                                : value == true ? "True"
                                                                : "False")});
}

std::string Speller::Key(const std::string& name, bool bare) {
  std::vector<Form> forms = KeyForms(bare);
  // Inside braces, a key with punctuation needs its quotes.
  if (!bare && forms[0].quote.empty() && name.find_first_of(":,{}\"'\n") != std::string::npos)
    forms.erase(forms.begin());
  return Text(name, forms);
}

std::string Speller::KeyOf(const OrderedJson& schema, bool bare) {
  return InEach(KeyForms(bare), [&](Spelling spelling) {
    spelling.wide = true;  // Patterns for keys, such as "^x-", seldom describe the whole key.
    OrderedJson key = schema;
    if (spelling.quote == 0) key.emplace("minLength", 1U);
    return StringGrammar(grammar_, key, spelling);
  });
}

std::string Speller::OtherKey(const std::set<std::string>& names, bool bare) {
  return InEach(KeyForms(bare), [&](const Spelling& spelling) {
    std::set<std::string> taken = names;
    if (spelling.quote == 0) taken.emplace();
    return Unlike(taken, spelling, 0);
  });
}

// Walks the names as a prefix tree. Text that has left the tree may go on freely.
std::string Speller::Unlike(const std::set<std::string>& names, const Spelling& spelling,
                            int depth) {
  constexpr int kLongestName = 64;
  std::string free = grammar_.Rule(AnyCharacter(spelling) + "*");
  if (depth == kLongestName) return free;
  std::map<std::string, std::set<std::string>> by_first;
  for (const std::string& name : names) {
    const size_t size = name.empty() ? 0 : FirstChar(name).size;
    if (size > 0) by_first[name.substr(0, size)].insert(name.substr(size));
  }
  const std::string banned =
      spelling.quote == 0 ? spelling.banned : std::string{spelling.quote, '\\', '\n', '\r', '\t'};
  std::vector<std::string> choices;
  std::string firsts;
  for (const auto& [first, rests] : by_first) {
    if (absl::StrContains(banned, first)) continue;
    choices.push_back(Grammar::Literal(first) + " " + Unlike(rests, spelling, depth + 1));
    firsts += first;
  }
  choices.push_back(grammar_.Rule(Grammar::NoneOf(banned + firsts) + " " + free));
  if (!names.contains("")) choices.emplace_back(Grammar::kNothing);
  return grammar_.AnyOf(choices);
}

}  // namespace drover
