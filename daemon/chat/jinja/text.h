#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace drover::jinja {

// A UTF-8 string that tracks which of its bytes are untrusted, meaning that they came from the
// request and not from the template. Untrusted bytes are never tokenized as special tokens.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, bool untrusted = false) { Append(bytes, untrusted); }

  const std::string& bytes() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }

  // Whether any byte in [begin, end) is untrusted.
  bool AnyUntrusted(size_t begin, size_t end) const;

  void Append(std::string_view bytes, bool untrusted = false);
  void Append(const Text& other) { Append(other, 0, other.size()); }
  void Append(const Text& other, size_t begin, size_t end);
  Text Slice(size_t begin, size_t end) const;

 private:
  struct Span {
    size_t begin;
    size_t end;
  };

  std::vector<Span>::const_iterator FirstSpanAfter(size_t position) const;

  std::string bytes_;
  std::vector<Span> untrusted_;  // Sorted. Spans never overlap or touch.
};

}  // namespace drover::jinja
