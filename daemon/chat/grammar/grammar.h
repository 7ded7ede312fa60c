#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace drover {

inline constexpr size_t kMaxGrammarBytes = size_t{4} << 20;
inline constexpr uint64_t kUnbounded = UINT64_MAX;

// Builds a grammar in llama.cpp's GBNF. An expression is a GBNF string with no top-level
// alternatives, so two expressions are concatenated by joining them with a space.
class Grammar {
 public:
  // Optional white space of bounded length, so that a model cannot pad its output forever.
  static constexpr std::string_view kSpace = "ws";
  static constexpr std::string_view kNothing = R"("")";

  struct Words {
    std::vector<std::string> anywhere;
    std::vector<std::string> at_start;
    bool ignore_space = false;  // White space in the words and in the text does not count.

    auto operator<=>(const Words&) const = default;
  };

  static std::string Literal(std::string_view text);
  // Any one character but these.
  static std::string NoneOf(std::string_view characters);

  // These return a rule's name. Identical rules are defined only once.
  std::string Rule(const std::string& body);
  std::string AnyOf(const std::vector<std::string>& choices);
  std::string Repeat(const std::string& item, uint64_t least, uint64_t most);
  // Like Repeat(), with `separator` between the items.
  std::string List(const std::string& item, const std::string& separator, uint64_t least,
                   uint64_t most);
  // Any text that has none of the words.
  std::string Without(const Words& words);

  // For a recursive rule: Declare() reserves a name, and Define() gives it a body later.
  std::string Declare();
  void Define(const std::string& name, const std::string& body);

  // RollBack() removes the rules that were declared since mark().
  struct Mark {
    size_t bytes;
    int rules;
  };
  Mark mark() const { return {text_.size(), rules_}; }
  void RollBack(const Mark& mark);

  // Whether the grammar is over its size limit. Finish() then fails, so callers should stop.
  bool full() const { return text_.size() > kMaxGrammarBytes; }
  size_t size() const { return text_.size(); }
  absl::StatusOr<std::string> Finish(const std::string& root) const;

 private:
  std::string Exactly(const std::string& item, uint64_t count);
  std::string UpTo(const std::string& item, uint64_t count);

  std::string text_ = "ws ::= | \" \" | \"\\n\" [ \\t]{0,16}\n";
  std::map<std::string, std::string> by_body_;
  std::map<std::pair<std::string, uint64_t>, std::string> up_to_;
  std::map<Words, std::string> without_;
  int rules_ = 0;
};

}  // namespace drover
