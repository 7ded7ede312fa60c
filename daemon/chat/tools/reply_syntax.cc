#include "daemon/chat/tools/reply_syntax.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "lib/errors/failure.h"

namespace drover {
namespace {

std::pair<std::string, std::string> CutAt(std::string_view text, std::string_view placeholder) {
  return absl::StrSplit(text, absl::MaxSplits(placeholder, 1));
}

ReplySyntax::Pair PairOf(const std::string& pattern) {
  auto [before_key, rest] = CutAt(pattern, kKey);
  auto [before_value, after_value] = CutAt(rest, kValue);
  return {std::move(before_key), std::move(before_value), std::move(after_value)};
}

// The pattern, and the same without a call id that stands apart: `[TAG]{id}` or `, "id": "{id}"`.
std::vector<std::string> WithAndWithoutId(const std::string& pattern) {
  const auto [before, after] = CutAt(pattern, kId);
  if (before == pattern) return {pattern};
  if (before.ends_with(']')) return {pattern, before.substr(0, before.rfind('[')) + after};
  const size_t comma = before.rfind(',');
  if (!before.ends_with('"') || !after.starts_with("\"}") || comma == std::string::npos)
    return {pattern};
  return {pattern, before.substr(0, comma) + after.substr(1)};
}

// The format's opening, and what is left of it if the model omits its first tags.
std::vector<ReplySyntax::Opening> OpeningsOf(const v1::ReplyFormat& format, std::string_view open) {
  const std::string_view whole = absl::StripLeadingAsciiWhitespace(open);
  std::vector<std::string_view> starts = {whole};
  for (const std::string_view tag : TagsIn(whole))
    starts.push_back(absl::StripLeadingAsciiWhitespace({tag.end(), whole.end()}));
  std::vector<ReplySyntax::Opening> openings;
  for (const std::string_view start : starts) {
    // A bare name needs something after it to mark it as a call.
    if (start.empty() &&
        (format.call() == absl::StrCat(kName, kArguments) ||
         (!format.argument().empty() &&
          absl::StripAsciiWhitespace(CutAt(format.call(), kArguments).first) == kName)))
      continue;
    const size_t tag = TagSize(start);
    std::string_view trigger = start.substr(0, tag);
    if (format.answer_close().starts_with(trigger) || format.next_part().starts_with(trigger))
      trigger = LiteralStart(start);
    const bool marked = tag > 0 || start.starts_with('<') ||
                        (start == whole && !start.empty() && absl::ascii_isupper(start[0]));
    openings.push_back({std::string(start), !marked, std::string(marked ? trigger : "")});
  }
  return openings;
}

bool HasInOrder(const std::string& pattern, std::string_view first, std::string_view second) {
  return absl::StrContains(CutAt(pattern, first).second, second);
}

}  // namespace

v1::ReplyFormat GenericCallFormat() {
  v1::ReplyFormat format;
  format.set_source("generic");
  format.set_calls_open("<tool_call>\n{\"name\": \"");
  format.set_call(R"({name}", "arguments": {arguments})");
  format.set_calls_close("}\n</tool_call>");
  format.set_call_separator(absl::StrCat(format.calls_close(), "\n", format.calls_open()));
  return format;
}

absl::Status CheckReplyFormat(const v1::ReplyFormat& format) {
  const auto bad = [](const auto&... why) {
    return Failure(Reason::kInvalidArgument, "in the reply format, ", why...);
  };
  if (!format.call().starts_with(kName) || !format.call().ends_with(kArguments))
    return bad("`call` must start with {name} and end with {arguments}");
  if (format.reasoning_open().empty() != format.reasoning_close().empty())
    return bad("`reasoning_open` and `reasoning_close` must be set together");
  for (const std::string& pair : {format.argument(), format.text_argument()}) {
    if (!pair.empty() && !HasInOrder(pair, kKey, kValue))
      return bad("`argument` and `text_argument` must have {key} and then {value}");
  }
  const ReplySyntax syntax(format);
  if (syntax.has_raw_text() &&
      (!syntax.has_pairs() || absl::StripAsciiWhitespace(syntax.text_pair.after_value).empty()))
    return bad("`text_argument` needs an `argument`, and a marker after its {value}");
  if (syntax.openings.empty()) return bad("`calls_open` or `call` needs a marker");
  for (const std::string& pattern :
       {format.reasoning_open(), format.answer_open(), format.calls_open(), format.call_separator(),
        format.calls_close()}) {
    for (const std::string_view placeholder : {kName, kArguments, kKey, kValue}) {
      if (absl::StrContains(pattern, placeholder))
        return bad(placeholder, " belongs only in `call`, `argument` or `text_argument`");
    }
  }
  return absl::OkStatus();
}

ReplySyntax::ReplySyntax(const v1::ReplyFormat& described)
    : format(described),
      value_pair(PairOf(described.argument())),
      text_pair(PairOf(described.text_argument())) {
  if (!format.answer_open().empty()) answer_opens = {format.answer_open()};
  if (has_headers()) {
    // A header of any other kind starts an answer, even if it names a recipient that is no tool.
    const std::string end = CutAt(format.answer_open(), kHeader).second;
    const std::string addressed = absl::StrCat(kHeader, " to=", kId, kHeader, end);
    answer_opens.insert(answer_opens.end(), {absl::StrCat(kHeader, end), addressed});
    if (const size_t tag = TagSize(format.next_part()); tag > 0)
      reasoning_exits.push_back(format.next_part().substr(0, tag));
    if (TagSize(format.answer_open()) > 0)
      reasoning_exits.emplace_back(LiteralStart(format.answer_open()));
  } else if (const std::string& open = format.answer_open();
             !open.empty() && TagSize(open) == open.size()) {
    reasoning_exits = {open};
  }
  if (format.call().empty()) return;
  openings = OpeningsOf(format, format.calls_open());
  heads = WithAndWithoutId(std::string(absl::StripSuffix(format.call(), kArguments)));
  // Llama's models also write the keys of OpenAI's API.
  if (const std::string_view name = R"({"name": ")";
      format.calls_open().ends_with(name) && absl::StrContains(heads[0], R"("parameters")")) {
    heads.push_back(absl::StrReplaceAll(heads[0], {{"parameters", "arguments"}}));
    const std::string typed =
        absl::StrReplaceAll(format.calls_open(), {{name, R"({"type": "function", "name": ")"}});
    std::ranges::copy(OpeningsOf(format, typed), std::back_inserter(openings));
  }
  if (!format.call_separator().empty()) separators = WithAndWithoutId(format.call_separator());
  for (const std::string& closer : WithAndWithoutId(format.calls_close())) {
    closers.push_back(closer);
    for (const std::string_view tag : TagsIn(closer))
      closers.emplace_back(closer.data(), tag.data());
  }
  std::ranges::stable_sort(closers, std::greater(), &std::string::size);
}

bool ReplySyntax::has_headers() const { return absl::StrContains(format.answer_open(), kHeader); }

}  // namespace drover
