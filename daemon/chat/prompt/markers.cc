#include "daemon/chat/prompt/markers.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "lib/text/utf8.h"

namespace drover {
namespace {

// Some vocabularies list runs of white space and HTML tags as user-defined tokens. Those are
// ordinary text, unless the template itself uses the tag.
bool IsOrdinaryText(std::string_view text, std::string_view chat_template) {
  if (text.find_first_of("<[") == std::string_view::npos) return true;
  std::string_view tag = text;
  if (!absl::ConsumePrefix(&tag, "<") || !absl::ConsumeSuffix(&tag, ">")) return false;
  absl::ConsumePrefix(&tag, "/");
  const bool html = std::ranges::all_of(
      tag, [](char c) { return absl::ascii_islower(c) || absl::ascii_isdigit(c); });
  return html && tag != "think" && !absl::StrContains(chat_template, text);
}

}  // namespace

Markers::Markers(const wire::ModelDescription& model) {
  for (const wire::Marker& marker : model.markers()) {
    if (marker.text().empty()) continue;
    if (!marker.control() && IsOrdinaryText(marker.text(), model.chat_template())) continue;
    size_t node = 0;
    for (const char byte : marker.text()) {
      node = trie_[node].next.emplace(byte, trie_.size()).first->second;
      if (node == trie_.size()) trie_.emplace_back();
    }
    trie_[node].marker = &by_id_.emplace(marker.id(), marker).first->second;
  }
}

const wire::Marker* Markers::Find(int32_t id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : &found->second;
}

template <typename Allowed>
const wire::Marker* Markers::Match(std::string_view text, const Allowed& allowed) const {
  const wire::Marker* longest = nullptr;
  const TrieNode* node = trie_.data();
  for (const char byte : text) {
    const auto next = node->next.find(byte);
    if (next == node->next.end()) break;
    node = &trie_[next->second];
    if (node->marker != nullptr && allowed(*node->marker)) longest = node->marker;
  }
  return longest;
}

// The tokenizer matches user-defined tokens even in plain text, so each is split across two pieces.
void Markers::AddText(std::string_view text, bool continues, wire::Tokenize& out) const {
  size_t begin = 0;
  const auto add_until = [&](size_t end) {
    if (end == begin) return;
    wire::Piece& piece = *out.add_pieces();
    *(begin == 0 && !continues ? piece.mutable_text() : piece.mutable_continued_text()) =
        text.substr(begin, end - begin);
    begin = end;
  };
  for (size_t at = 0; at < text.size();) {
    const std::string_view rest = text.substr(at);
    at += FirstChar(rest).size;
    if (Match(rest, [](const wire::Marker& marker) { return !marker.control(); }) != nullptr)
      add_until(at);
  }
  add_until(text.size());
}

std::optional<Markers::Found> Markers::Next(const jinja::Text& prompt, size_t from) const {
  const std::string_view bytes = prompt.bytes();
  for (size_t at = from; at < bytes.size(); ++at) {
    const wire::Marker* marker = Match(bytes.substr(at), [&](const wire::Marker& candidate) {
      return !prompt.AnyUntrusted(at, at + candidate.text().size());
    });
    if (marker != nullptr) return Found{at, marker};
  }
  return std::nullopt;
}

wire::Tokenize Markers::Cut(const jinja::Text& prompt, int32_t after) const {
  const std::string_view bytes = prompt.bytes();
  wire::Tokenize out;
  const wire::Marker* last = Find(after);
  for (size_t begin = 0;;) {
    const std::optional<Found> next = Next(prompt, begin);
    std::string_view text = bytes.substr(begin, next ? next->at - begin : std::string_view::npos);
    if (last != nullptr && last->strips_right()) text = absl::StripLeadingAsciiWhitespace(text);
    if (next && next->marker->strips_left()) text = absl::StripTrailingAsciiWhitespace(text);
    AddText(text, begin == 0 && after == kAfterText, out);
    if (!next) return out;
    last = next->marker;
    out.add_pieces()->set_id(last->id());
    begin = next->end();
  }
}

}  // namespace drover
