#pragma once

#include <map>
#include <string>

#include "daemon/chat/grammar/keywords.h"
#include "daemon/chat/grammar/regex.h"

namespace drover {

// Checks finished values against a JSON Schema, including the keywords that a grammar cannot
// express. Unknown and malformed keywords do not constrain. Its work in all is limited, and a value
// that takes more fails. Not thread-safe.
class Validator {
 public:
  // `root` is the schema that a $ref points into, and must outlive the validator.
  explicit Validator(const Schema& root) : root_(root) {}

  // Says where and how `value` breaks the schema, such as `/tags breaks "uniqueItems"`. Empty if it
  // is valid.
  std::string Problem(const OrderedJson& value) { return Problem(value, root_); }
  std::string Problem(const OrderedJson& value, const Schema& schema);

 private:
  // Each returns the path and the keyword that is broken, or nothing.
  std::string Check(const OrderedJson& value, const Schema& schema);
  std::string CheckCombinations(const OrderedJson& value, const Schema& schema);
  std::string CheckObject(const OrderedJson& value, const Schema& schema);
  std::string CheckProperty(const std::string& name, const OrderedJson& value,
                            const Schema& schema);
  std::string CheckArray(const OrderedJson& value, const Schema& schema);
  std::string CheckString(const std::string& text, const Schema& schema);
  bool Fits(const OrderedJson& value, const Schema& schema) { return Check(value, schema).empty(); }
  bool SameValue(const OrderedJson& a, const OrderedJson& b);
  bool Finds(const std::string& pattern, const std::string& text);
  bool Spend(size_t work);

  const Schema& root_;
  std::map<std::string, Regex> regexes_;
  int depth_ = 0;
  size_t work_ = 0;
  size_t regex_steps_ = 20'000'000;
};

}  // namespace drover
