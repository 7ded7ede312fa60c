#pragma once

#include <memory>
#include <optional>
#include <string_view>

struct pcre2_real_code_8;

namespace drover {

// A regular expression from a JSON Schema, in ECMAScript's syntax.
class Regex {
 public:
  explicit Regex(std::string_view pattern);

  bool ok() const { return code_ != nullptr; }
  // Whether any part of `text` matches. The matcher's steps are taken from `steps_left`. Returns
  // nothing if they run out, or if the pattern is not ok().
  std::optional<bool> Search(std::string_view text, size_t& steps_left) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace drover
