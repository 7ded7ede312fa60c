#pragma once

#include <string_view>

namespace drover {

// Where `marker` first starts in streamed `text`, counting a start that is cut off by the text's
// end. Otherwise the text's size.
inline size_t MarkerStart(std::string_view text, std::string_view marker) {
  size_t start = text.find(marker);
  if (start != std::string_view::npos) return start;
  start = text.size() > marker.size() ? text.size() - marker.size() : 0;
  while (!marker.starts_with(text.substr(start))) ++start;
  return start;
}

}  // namespace drover
