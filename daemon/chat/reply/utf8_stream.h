#pragma once

#include <string>
#include <string_view>

namespace drover {

// Reassembles whole UTF-8 characters from bytes that are split anywhere. An invalid sequence
// becomes U+FFFD.
class Utf8Stream {
 public:
  std::string Push(std::string_view bytes);
  std::string Flush();

 private:
  std::string tail_;
};

}  // namespace drover
