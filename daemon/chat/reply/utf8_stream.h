#pragma once

#include <string>
#include <string_view>

namespace drover {

// Turns bytes, cut anywhere, into whole characters. A broken one becomes U+FFFD.
class Utf8Stream {
 public:
  std::string Push(std::string_view bytes);
  std::string Flush();

 private:
  std::string tail_;
};

}  // namespace drover
