#pragma once

#include <string>
#include <vector>

#include "daemon/chat/grammar/keywords.h"

namespace drover {

// What a schema says of one property of its object, through any $ref and combination. It tells
// what an unquoted argument such as 42 stands for.
class PropertySchema {
 public:
  // `root` must outlive this object.
  PropertySchema(const Schema& root, const std::string& name);

  // Whether the property may have the same JSON type as `sample`.
  bool MayBeLike(const OrderedJson& sample) const { return HasType(sample, types_); }
  bool only_strings() const { return types_ == std::vector<std::string>{"string"}; }
  // Whether text that spells `value`, which is no string, is to be read as that value.
  bool Allows(const OrderedJson& value) const;

 private:
  void Collect(const Schema& object, const std::string& name, bool in_branch);
  unsigned TypeBits(const Schema& schema);

  const Schema* root_;
  std::vector<const Schema*> always_;    // All of these apply.
  std::vector<const Schema*> branches_;  // If there are none of those, one of these does.
  std::vector<std::string> types_;
  int visits_left_ = 200;
  size_t regex_steps_ = 1'000'000;
};

}  // namespace drover
