#pragma once

#include <string>
#include <string_view>

#include "daemon/chat/json/json.h"

namespace drover {

// Converts one value to compact JSON as its text arrives. The text may be JSON or a Python literal,
// and its keys need no quotes.
class LiteralReader {
 public:
  enum Result { kMore, kDone, kBad };

  // `quote` is a marker that may stand for quotation marks, around a string with no escapes.
  explicit LiteralReader(std::string quote) : quote_(std::move(quote)) {}

  // Consumes as much of `text` as it can decide on, and appends its JSON to `out`. A number or a
  // word is decided only by the character after it.
  Result Read(std::string_view& text, std::string& out);

  // What makes the JSON so far whole, if the text stops here.
  std::string Completion() const;

 private:
  enum class Expect { kItem, kMemberKey, kColon, kSeparator };

  // Each returns kDone if it consumed a token.
  Result Token(std::string_view& text, std::string& out);
  Result Word(std::string_view& text, std::string& out);
  Result InString(std::string_view& text, std::string& out);
  void StartItem(std::string& out);

  std::string quote_;
  std::string open_;  // The closing bracket of each open container.
  Expect expect_ = Expect::kItem;
  std::string closer_;  // What ends the current string. Empty outside one.
  bool owes_comma_ = false;
};

// The inside of a JSON string with this text.
std::string JsonEscaped(std::string_view text);

// The JSON for the value that all of `text` spells. Empty if it spells none.
std::string LiteralToJson(std::string_view text);

// The arguments of a call in a request's history, as an object. Arguments that were cut off are
// completed, and any that are not an object are kept under the key "arguments".
OrderedJson RepairedArguments(std::string_view text);

}  // namespace drover
