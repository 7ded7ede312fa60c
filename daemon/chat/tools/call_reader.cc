#include "daemon/chat/tools/call_reader.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "lib/text/markers.h"

namespace drover {
namespace {

// Longer text is not a number, a boolean or null.
constexpr size_t kLongestScalar = 64;

void AddArguments(std::string json, ReplyParts& out) {
  if (!json.empty()) out.push_back({ReplyPart::kArguments, std::move(json)});
}

std::string_view TrailingSpace(std::string_view text) {
  return text.substr(absl::StripTrailingAsciiWhitespace(text).size());
}

}  // namespace

CallReader::CallReader(const ReplySyntax& syntax, const std::vector<Tool>& tools,
                       std::string_view name, ReplyParts& out)
    : syntax_(syntax), tools_(tools) {
  StartCall(name, out);
}

void CallReader::StartCall(std::string_view name, ReplyParts& out) {
  out.push_back({ReplyPart::kCallStart, std::string(name)});
  tool_ = FindTool(tools_, name);
  in_call_ = true;
  has_arguments_ = false;
  stage_ = syntax_.has_pairs() ? Stage::kBetween : Stage::kObject;
}

void CallReader::EndCall(ReplyParts& out) {
  if (!std::exchange(in_call_, false)) return;
  if (syntax_.has_pairs()) AddArguments(has_arguments_ ? "}" : "{}", out);
  out.push_back({ReplyPart::kCallEnd});
}

CallReader::Result CallReader::Read(std::string_view& text, Ending ending, ReplyParts& out) {
  Result result = Result::kDone;
  while (result == Result::kDone && stage_ != Stage::kClosed)
    result = Step(text, ending == Ending::kEnded, out);
  if (result != Result::kMore || ending == Ending::kNotYet) return result;
  if (ending == Ending::kEnded) return Result::kBad;
  if (stage_ == Stage::kUntyped) AddArguments("\"" + JsonEscaped(untyped_), out);
  if (stage_ == Stage::kBetween &&
      std::ranges::any_of(syntax_.closers, [&](const std::string& closer) {
        return syntax_.Match(closer, text, true).size > 0;
      }))
    EndCall(out);
  text = {};  // What is left is part of a marker.
  return Result::kDone;
}

CallReader::Result CallReader::Step(std::string_view& text, bool last, ReplyParts& out) {
  if (stage_ == Stage::kLiteral) return Literal(text, out);
  if (stage_ == Stage::kUntyped || stage_ == Stage::kText) return Unquoted(text, out);
  if (stage_ == Stage::kBetween) return Between(text, last, out);
  if (stage_ == Stage::kAfterValue) {
    const PatternMatch match = syntax_.Match(syntax_.value_pair.after_value, text, last);
    if (match.result != PatternMatch::kYes)
      return match.result == PatternMatch::kMore ? Result::kMore : Result::kBad;
    text.remove_prefix(match.size);
    stage_ = Stage::kBetween;
    return Result::kDone;
  }
  text = absl::StripLeadingAsciiWhitespace(text);
  if (!text.starts_with('{')) return text.empty() ? Result::kMore : Result::kBad;
  literal_ = LiteralReader(syntax_.format.quote());
  stage_ = Stage::kLiteral;
  return Result::kDone;
}

CallReader::Result CallReader::Literal(std::string_view& text, ReplyParts& out) {
  std::string json;
  const Result result = literal_.Read(text, json);
  AddArguments(std::move(json), out);
  if (result != Result::kDone) return result;
  stage_ = syntax_.has_pairs() ? Stage::kAfterValue : Stage::kBetween;
  if (!syntax_.has_pairs()) EndCall(out);
  return result;
}

// Unquoted text ends at a marker. The schema decides whether 42 is a string or a number.
CallReader::Result CallReader::Unquoted(std::string_view& text, ReplyParts& out) {
  const std::string_view padded = absl::StripTrailingAsciiWhitespace(syntax_.text_pair.after_value);
  const std::string_view closer = absl::StripLeadingAsciiWhitespace(padded);
  const size_t size = std::min(MarkerStart(text, padded), MarkerStart(text, closer));
  const std::string_view piece = text.substr(0, size);
  text.remove_prefix(size);
  const bool closed = absl::ConsumePrefix(&text, padded) || absl::ConsumePrefix(&text, closer);
  if (stage_ == Stage::kText) {
    AddArguments(JsonEscaped(piece) + (closed ? "\"" : ""), out);
  } else {
    untyped_ += piece;
    const std::string_view start =
        absl::StripLeadingAsciiWhitespace(std::string_view(untyped_).substr(0, kLongestScalar));
    const bool may_be_literal =
        untyped_.size() <= kLongestScalar ||
        (start.starts_with('{') && property_.MayBeLike(OrderedJson::object())) ||
        (start.starts_with('[') && property_.MayBeLike(OrderedJson::array()));
    if (may_be_literal && !closed) return Result::kMore;
    const std::string json = may_be_literal ? LiteralToJson(untyped_) : "";
    const absl::StatusOr<OrderedJson> value = ParseJson(json, "");
    AddArguments(value.ok() && !value->is_string() && property_.Allows(*value)
                     ? json
                     : absl::StrCat("\"", JsonEscaped(untyped_), closed ? "\"" : ""),
                 out);
    untyped_.clear();
  }
  stage_ = closed ? Stage::kBetween : Stage::kText;
  return closed ? Result::kDone : Result::kMore;
}

// Returns kBad if no argument starts here.
CallReader::Result CallReader::NextArgument(std::string_view& text, bool last, ReplyParts& out) {
  for (const ReplySyntax::Pair* pair : {&syntax_.text_pair, &syntax_.value_pair}) {
    if (pair == &syntax_.text_pair && !syntax_.has_raw_text()) continue;
    const PatternMatch match =
        syntax_.Match(absl::StrCat(has_arguments_ ? syntax_.format.argument_separator() : "",
                                   pair->before_key, kKey, pair->before_value),
                      text, last);
    if (match.result == PatternMatch::kNo) continue;
    const std::string_view space = TrailingSpace(pair->before_value);
    if (match.result == PatternMatch::kMore || (!last && text.size() < match.size + space.size()))
      return Result::kMore;
    const std::string key(match.word);
    text = absl::StripPrefix(text.substr(match.size), space);
    const bool by_schema = syntax_.text_pair.before_value == syntax_.value_pair.before_value;
    stage_ = pair == &syntax_.text_pair ? Stage::kText : Stage::kLiteral;
    if (stage_ == Stage::kText && by_schema) {
      property_ = PropertySchema(tool_ != nullptr ? tool_->parameters : any_, key);
      if (!property_.only_strings())
        stage_ = property_.MayBeLike("") ? Stage::kUntyped : Stage::kLiteral;
    }
    literal_ = LiteralReader(syntax_.format.quote());
    AddArguments(absl::StrCat(std::exchange(has_arguments_, true) ? "," : "{", Dump(key), ":",
                              stage_ == Stage::kText ? "\"" : ""),
                 out);
    return Result::kDone;
  }
  return Result::kBad;
}

CallReader::Result CallReader::Between(std::string_view& text, bool last, ReplyParts& out) {
  if (syntax_.has_pairs()) {
    if (const Result result = NextArgument(text, last, out); result != Result::kBad) return result;
  }
  for (const std::string& separator : syntax_.separators) {
    for (const std::string& head : syntax_.heads) {
      const PatternMatch match = syntax_.Match(separator + head, text, last);
      if (match.result == PatternMatch::kMore) return Result::kMore;
      if (match.result == PatternMatch::kNo) continue;
      EndCall(out);
      StartCall(match.word, out);
      text.remove_prefix(match.size);
      return Result::kDone;
    }
  }
  size_t size = 0;
  for (const std::string& closer : syntax_.closers) {
    const PatternMatch match = syntax_.Match(closer, text, last);
    if (match.result == PatternMatch::kMore) return Result::kMore;
    size = std::max(size, match.size);
  }
  if (in_call_ && size == 0) {
    if (!absl::StripAsciiWhitespace(text).empty()) return Result::kBad;
    if (!last) return Result::kMore;
  }
  text.remove_prefix(size);
  EndCall(out);
  stage_ = Stage::kClosed;
  return Result::kDone;
}

}  // namespace drover
