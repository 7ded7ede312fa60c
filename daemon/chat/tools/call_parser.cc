#include "daemon/chat/tools/call_parser.h"

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "lib/text/reasoning.h"

namespace drover {
namespace {

void MoveText(std::string_view& rest, size_t size, CallParser::Parts& parts) {
  if (size > 0) parts.emplace_back(std::string(rest.substr(0, size)));
  rest.remove_prefix(size);
}

}  // namespace

CallParser::Parts CallParser::Push(std::string_view text, bool last) {
  held_ += text;
  std::string_view rest = held_;
  Parts parts;
  for (bool took = true; took && !rest.empty();) {
    if (format_ == ToolFormat::kNone) {
      MoveText(rest, rest.size(), parts);
    } else if (format_ == ToolFormat::kLlama) {
      took = TakeLlamaCalls(rest, last, parts);
    } else {
      took = in_call_ ? TakeCall(rest, last, parts) : TakeText(rest, last, parts);
    }
  }
  held_.erase(0, held_.size() - rest.size());
  return parts;
}

bool CallParser::TakeText(std::string_view& rest, bool last, Parts& parts) {
  if (after_call_) rest = absl::StripLeadingAsciiWhitespace(rest);
  after_call_ = after_call_ && rest.empty();
  const std::string_view opener = MarkersOf(format_)[0];
  in_call_ = rest.find(opener) != std::string_view::npos;
  searched_ = 0;
  MoveText(rest, last && !in_call_ ? rest.size() : SafeBefore(rest, opener), parts);
  return in_call_;
}

bool CallParser::TakeCall(std::string_view& rest, bool last, Parts& parts) {
  const std::vector<std::string_view> markers = MarkersOf(format_);
  const size_t start = rest.find(markers[0]) + markers[0].size();
  // Mistral's format has no closer, so a call ends at the next opener.
  const bool mistral = format_ == ToolFormat::kMistral || format_ == ToolFormat::kMistralList;
  const std::string_view closer = markers[mistral ? 0 : 1];
  while (true) {
    // A closer may be inside an argument, so each is tried in turn.
    const size_t found = rest.find(closer, std::max(start, searched_));
    if (found == std::string_view::npos && !last) {
      searched_ = std::max(searched_, rest.size() - std::min(rest.size(), closer.size()));
      return false;
    }
    searched_ = found == std::string_view::npos ? rest.size() : found + closer.size();
    std::string_view body = rest.substr(start, searched_ - start);
    std::vector<ParsedCall> calls = ReadCalls(body, format_, tools_);
    if (calls.empty() && found != std::string_view::npos) continue;

    in_call_ = false;
    after_call_ = !calls.empty();
    if (calls.empty()) {
      MoveText(rest, start, parts);
    } else {
      rest.remove_prefix(searched_ - body.size());
      parts.insert(parts.end(), calls.begin(), calls.end());
    }
    return true;
  }
}

bool CallParser::TakeLlamaCalls(std::string_view& rest, bool last, Parts& parts) {
  const std::string_view tag = MarkersOf(format_)[0];
  const std::string_view start = absl::StripLeadingAsciiWhitespace(rest);
  std::string_view body = absl::StripLeadingAsciiWhitespace(absl::StripPrefix(start, tag));
  if (!last && (tag.starts_with(start) || body.empty() || body[0] == '{')) return false;
  const std::vector<ParsedCall> calls = ReadCalls(body, format_, tools_);
  format_ = ToolFormat::kNone;
  parts.insert(parts.end(), calls.begin(), calls.end());
  if (!calls.empty()) rest = {};
  return true;
}

}  // namespace drover
