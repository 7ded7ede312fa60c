#include "daemon/chat/reply/utf8_stream.h"

#include <utility>

#include "lib/text/utf8.h"

namespace drover {

std::string Utf8Stream::Push(std::string_view bytes) {
  tail_ += bytes;
  size_t whole = 0;
  while (whole < tail_.size()) {
    const Utf8Char next = FirstChar(std::string_view(tail_).substr(whole));
    if (next.kind == Utf8Char::kIncomplete) break;
    whole += next.size;
  }
  std::string text = ToValidUtf8(std::string_view(tail_).substr(0, whole));
  tail_.erase(0, whole);
  return text;
}

std::string Utf8Stream::Flush() { return ToValidUtf8(std::exchange(tail_, {})); }

}  // namespace drover
