#pragma once

#include <string>
#include <string_view>

namespace drover {

// Cuts a child's output into lines. A line keeps only its first kMaxLine bytes.
class LineSplitter {
 public:
  static constexpr size_t kMaxLine = 2000;

  template <typename OnLine>
  void Feed(std::string_view bytes, const OnLine& on_line) {
    for (const char byte : bytes) {
      if (byte == '\n') {
        Flush(on_line);
      } else if (line_.size() < kMaxLine) {
        line_ += byte;
      }
    }
  }

  template <typename OnLine>
  void Flush(const OnLine& on_line) {
    if (!line_.empty()) on_line(std::string_view(line_));
    line_.clear();
  }

 private:
  std::string line_;
};

}  // namespace drover
