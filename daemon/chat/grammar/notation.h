#pragma once

#include <set>

#include "daemon/chat/grammar/scalars.h"

namespace drover {

// How values are spelt. The default is JSON.
struct Notation {
  // Python's literals are allowed too: True, False, None, and strings in single quotes.
  bool python = false;
  // If set, a string stands unescaped between two of this marker, and keys need no quotes.
  std::string quote;
};

// Builds the grammars of strings, keys and fixed values in one notation. Throws Refusal.
class Speller {
 public:
  // `wide` is as in scalars.h.
  Speller(Grammar& grammar, const Notation& notation, bool wide);

  std::string String(const OrderedJson& schema);
  std::string Fixed(const OrderedJson& value);

  // A key, without the colon after it. A `bare` key has no quotes, whatever the notation.
  std::string Key(const std::string& name, bool bare);
  // Any key that fits the string schema.
  std::string KeyOf(const OrderedJson& schema, bool bare);
  // Any key but these.
  std::string OtherKey(const std::set<std::string>& names, bool bare);

 private:
  struct Form {
    std::string quote;
    Spelling spelling;
  };

  const std::vector<Form>& KeyForms(bool bare) const { return bare ? bare_ : keys_; }
  template <typename Inside>
  std::string InEach(const std::vector<Form>& forms, const Inside& inside);
  std::string Text(const std::string& text, const std::vector<Form>& forms);
  std::string Unlike(const std::set<std::string>& names, const Spelling& spelling, int depth);

  Grammar& grammar_;
  bool python_;
  bool wide_;
  std::vector<Form> strings_;
  std::vector<Form> keys_;
  std::vector<Form> bare_;
};

}  // namespace drover
