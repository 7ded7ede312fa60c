#include "daemon/chat/tools/literal_reader.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "lib/text/markers.h"

namespace drover {
namespace {

constexpr size_t kMaxWord = 512;

// Converts the escape sequence that `text` starts with. Returns false if it is incomplete.
bool TakeEscape(std::string_view& text, std::string& out) {
  if (text.size() < 2) return false;
  const size_t digits = text[1] == 'u' ? 4 : text[1] == 'x' ? 2 : 0;
  const std::string_view code = text.substr(2, digits);
  size_t size = 2;
  if (digits > 0 && std::ranges::all_of(code, absl::ascii_isxdigit)) {
    if (code.size() < digits) return false;
    absl::StrAppend(&out, digits == 4 ? "\\u" : "\\u00", code);
    size += digits;
  } else if (text[1] == '\'') {
    out += '\'';
  } else if (absl::StrContains("\"\\/bfnrt", text[1])) {
    out += text.substr(0, 2);
  } else {
    // As in Python, the backslash of an unknown escape is itself.
    out += "\\\\";
    size = 1;
  }
  text.remove_prefix(size);
  return true;
}

}  // namespace

std::string JsonEscaped(std::string_view text) {
  const std::string json = Dump(text);
  return json.substr(1, json.size() - 2);
}

LiteralReader::Result LiteralReader::Read(std::string_view& text, std::string& out) {
  while (!open_.empty() || expect_ != Expect::kSeparator) {
    const Result result = closer_.empty() ? Token(text, out) : InString(text, out);
    if (result != kDone) return result;
  }
  return kDone;
}

void LiteralReader::StartItem(std::string& out) {
  if (std::exchange(owes_comma_, false)) out += ',';
}

LiteralReader::Result LiteralReader::Token(std::string_view& text, std::string& out) {
  text = absl::StripLeadingAsciiWhitespace(text);
  if (text.empty()) return kMore;
  const char c = text[0];
  const bool in_object = open_.ends_with('}');
  if (open_.ends_with(c) && expect_ != Expect::kColon && (expect_ != Expect::kItem || !in_object)) {
    out += c;
    open_.pop_back();
    owes_comma_ = false;
    expect_ = Expect::kSeparator;
  } else if (expect_ == Expect::kSeparator) {
    if (c != ',') return kBad;
    owes_comma_ = true;
    expect_ = in_object ? Expect::kMemberKey : Expect::kItem;
  } else if (expect_ == Expect::kColon) {
    if (c != ':') return kBad;
    out += c;
    expect_ = Expect::kItem;
  } else if (c == '{' || c == '[') {
    if (expect_ == Expect::kMemberKey || open_.size() == kMaxJsonDepth) return kBad;
    StartItem(out);
    out += c;
    open_ += c == '{' ? '}' : ']';
    expect_ = c == '{' ? Expect::kMemberKey : Expect::kItem;
  } else if (c == '"' || c == '\'' || (!quote_.empty() && text.starts_with(quote_))) {
    StartItem(out);
    out += '"';
    closer_ = !quote_.empty() && text.starts_with(quote_) ? quote_ : std::string(1, c);
    text.remove_prefix(closer_.size() - 1);
  } else {
    return quote_.starts_with(text) ? kMore : Word(text, out);
  }
  text.remove_prefix(1);
  return kDone;
}

LiteralReader::Result LiteralReader::Word(std::string_view& text, std::string& out) {
  const bool key = expect_ == Expect::kMemberKey;
  const size_t size = text.substr(0, kMaxWord).find_first_of(key ? ":,{}\n" : ",}])< \t\r\n");
  if (size == std::string_view::npos) return text.size() < kMaxWord ? kMore : kBad;
  const std::string_view word = absl::StripTrailingAsciiWhitespace(text.substr(0, size));
  const std::string json = key               ? Dump(word)
                           : word == "True"  ? "true"
                           : word == "False" ? "false"
                           : word == "None"  ? "null"
                                             : std::string(word);
  if (word.empty() || !OrderedJson::accept(json)) return kBad;
  StartItem(out);
  out += json;
  text.remove_prefix(size);
  expect_ = key ? Expect::kColon : Expect::kSeparator;
  return kDone;
}

LiteralReader::Result LiteralReader::InString(std::string_view& text, std::string& out) {
  const bool raw = closer_ == quote_;
  const size_t size =
      raw ? MarkerStart(text, closer_) : std::min(text.find_first_of(closer_ + "\\"), text.size());
  out += JsonEscaped(text.substr(0, size));
  text.remove_prefix(size);
  if (!absl::ConsumePrefix(&text, closer_)) return !raw && TakeEscape(text, out) ? kDone : kMore;
  out += '"';
  closer_.clear();
  expect_ = expect_ == Expect::kMemberKey ? Expect::kColon : Expect::kSeparator;
  return kDone;
}

std::string LiteralReader::Completion() const {
  const bool in_string = !closer_.empty();
  const bool has_key = expect_ == Expect::kColon || (expect_ == Expect::kMemberKey && in_string);
  const bool lacks_value = expect_ == Expect::kItem && !in_string && open_.ends_with('}');
  return absl::StrCat(in_string ? "\"" : "", has_key ? ":null" : "", lacks_value ? "null" : "",
                      std::string(open_.rbegin(), open_.rend()));
}

std::string LiteralToJson(std::string_view text) {
  const std::string ended = absl::StrCat(text, " ");
  std::string_view rest = ended;
  std::string json;
  const bool whole = LiteralReader("").Read(rest, json) == LiteralReader::kDone;
  return whole && absl::StripAsciiWhitespace(rest).empty() ? json : "";
}

OrderedJson RepairedArguments(std::string_view text) {
  if (absl::StatusOr<OrderedJson> whole = ParseObject(text, ""); whole.ok())
    return *std::move(whole);
  LiteralReader reader("");
  std::string_view rest = text;
  std::string json;
  const LiteralReader::Result result = reader.Read(rest, json);
  if (result == LiteralReader::kMore || absl::StripAsciiWhitespace(rest).empty()) {
    absl::StatusOr<OrderedJson> value = ParseJson(json + reader.Completion(), "");
    // Some clients encode the arguments twice.
    if (value.ok() && value->is_string()) value = ParseObject(value->get<std::string>(), "");
    if (value.ok() && value->is_object()) return *std::move(value);
  }
  if (absl::StripAsciiWhitespace(text) == "null") return OrderedJson::object();
  return {{"arguments", text}};
}

}  // namespace drover
