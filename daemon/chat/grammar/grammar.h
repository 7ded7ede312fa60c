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

// Builds a grammar in llama.cpp's GBNF. An expression is a string in that notation, with no
// alternatives at its top, so two are put in sequence by joining them with a space.
class Grammar {
 public:
  // A little white space at most, so that a model cannot pad for ever.
  static constexpr std::string_view kSpace = "ws";
  static constexpr std::string_view kNothing = R"("")";

  static std::string Literal(std::string_view text);

  // These return a rule's name. Equal rules are made once.
  std::string Rule(const std::string& body);
  std::string AnyOf(const std::vector<std::string>& choices);
  std::string Repeat(const std::string& item, uint64_t least, uint64_t most);
  // With `separator` between the items.
  std::string List(const std::string& item, const std::string& separator, uint64_t least,
                   uint64_t most);
  // Any text without `closer`, and then `closer`, whose first character must not recur in it.
  std::string Until(std::string_view closer);

  // For a rule that refers to itself.
  std::string Declare();
  void Define(const std::string& name, const std::string& body);

  // Once this holds, Finish() fails, and builders should stop.
  bool full() const { return text_.size() > kMaxGrammarBytes; }
  absl::StatusOr<std::string> Finish(const std::string& root) const;

 private:
  std::string Exactly(const std::string& item, uint64_t count);
  std::string UpTo(const std::string& item, uint64_t count);

  std::string text_ = "ws ::= | \" \" | \"\\n\" [ \\t]{0,16}\n";
  std::map<std::string, std::string> by_body_;
  std::map<std::pair<std::string, uint64_t>, std::string> up_to_;
  int rules_ = 0;
};

}  // namespace drover
