#include "daemon/chat/jinja/text.h"

#include <algorithm>

#include "daemon/chat/jinja/budget.h"
#include "daemon/chat/jinja/error.h"

namespace drover::jinja {

std::vector<Text::Span>::const_iterator Text::FirstSpanAfter(size_t position) const {
  return std::ranges::upper_bound(untrusted_, position, {}, &Span::end);
}

bool Text::AnyUntrusted(size_t begin, size_t end) const {
  const auto span = FirstSpanAfter(begin);
  return span != untrusted_.end() && span->begin < end;
}

void Text::Append(std::string_view bytes, bool untrusted) {
  if (bytes.empty()) return;
  const size_t end = size() + bytes.size();
  if (end > kMaxTextBytes) Fail("the template makes a text of more than 32 MiB");
  Budget::Allocate(bytes.size());
  if (untrusted && !untrusted_.empty() && untrusted_.back().end == size()) {
    untrusted_.back().end = end;
  } else if (untrusted) {
    Budget::Allocate(sizeof(Span));
    untrusted_.push_back({size(), end});
  }
  bytes_ += bytes;
}

void Text::Append(const Text& other, size_t begin, size_t end) {
  const auto copy_to = [&](size_t stop, bool untrusted) {
    stop = std::clamp(stop, begin, end);
    Append(std::string_view(other.bytes_).substr(begin, stop - begin), untrusted);
    begin = stop;
  };
  for (auto span = other.FirstSpanAfter(begin); span != other.untrusted_.end() && begin < end;
       ++span) {
    copy_to(span->begin, false);
    copy_to(span->end, true);
  }
  copy_to(end, false);
}

Text Text::Slice(size_t begin, size_t end) const {
  Text slice;
  slice.Append(*this, begin, std::max(begin, end));
  return slice;
}

}  // namespace drover::jinja
