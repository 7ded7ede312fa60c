#include "daemon/chat/tools/reply_parser.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace drover {
namespace {

size_t LeadingSpace(std::string_view text) {
  return text.size() - absl::StripLeadingAsciiWhitespace(text).size();
}

PatternMatch MatchExactly(std::string_view marker, std::string_view text, bool last) {
  if (marker.empty()) return {};
  if (text.starts_with(marker)) return {PatternMatch::kYes, marker.size()};
  return {!last && marker.starts_with(text) ? PatternMatch::kMore : PatternMatch::kNo};
}

}  // namespace

ReplyParser::ReplyParser(const ReplySyntax& syntax, const std::vector<Tool>& tools, Options options)
    : syntax_(syntax),
      tools_(tools),
      options_(options),
      stage_(options.start == ReplyStart::kInReasoning ? Stage::kReasoning
             : options.start == ReplyStart::kInAnswer  ? Stage::kAnswer
                                                       : Stage::kStart),
      trims_(stage_ == Stage::kReasoning && !options.continues),
      marked_(options.start == ReplyStart::kInAnswer) {}

ReplyParts ReplyParser::Push(std::string_view text, Ending ending, bool control) {
  const size_t start = dropped_ + buffer_.size();
  if (control) controls_.emplace_back(start, start + text.size());
  buffer_ += text;
  ending_ = ending;
  for (bool moved = true; moved && !broken();) {
    moved = stage_ == Stage::kStart       ? AtStart()
            : stage_ == Stage::kReasoning ? InReasoning()
            : stage_ == Stage::kAnswer    ? InAnswer()
                                          : InCalls();
  }
  // An answer keeps its last white space, and an answer that no marker can follow holds none back.
  const bool plain =
      tools_.empty() && syntax_.format.answer_close().empty() && syntax_.format.next_part().empty();
  if (stage_ == Stage::kAnswer && (last() || plain) && !trims_ && !space_.empty())
    out_.push_back({ReplyPart::kText, std::exchange(space_, {})});
  buffer_.erase(0, at_);
  dropped_ += std::exchange(at_, 0);
  return std::exchange(out_, {});
}

void ReplyParser::Enter(Stage stage, size_t marker_size) {
  stage_ = stage;
  at_ += marker_size;
  space_.clear();
  trims_ = marked_ = true;
}

void ReplyParser::Emit(ReplyPart::Kind kind, size_t size) {
  std::string text;
  for (const size_t end = at_ + size; at_ < end; ++at_) {
    while (!controls_.empty() && controls_.front().second <= dropped_ + at_) controls_.pop_front();
    if (controls_.empty() || dropped_ + at_ < controls_.front().first) text += buffer_[at_];
  }
  if (trims_) absl::StripLeadingAsciiWhitespace(&text);
  const size_t solid = absl::StripTrailingAsciiWhitespace(text).size();
  if (solid == 0) {
    space_ += text;
    return;
  }
  // Text that goes on after a marker or a call is a new paragraph.
  if (std::exchange(written_.at(kind), true) && trims_) space_ = "\n\n";
  trims_ = false;
  out_.push_back({kind, std::exchange(space_, text.substr(solid)) + text.substr(0, solid)});
}

PatternMatch ReplyParser::CallAt(std::string_view text, bool at_start) const {
  if (tools_.empty()) return {};
  for (const ReplySyntax::Opening& opening : syntax_.openings) {
    if (opening.anchored ? !at_start : !text.starts_with(opening.pattern[0])) continue;
    // Ordinary text is less like a call with the brace of its arguments.
    const std::string_view brace = opening.anchored && !syntax_.has_pairs() ? "{" : "";
    for (const std::string& head : syntax_.heads) {
      PatternMatch match = syntax_.Match(absl::StrCat(opening.pattern, head, brace), text, last());
      if (match.result == PatternMatch::kYes) {
        if (opening.anchored && FindTool(tools_, match.word) == nullptr) continue;
        match.size -= brace.size();
      }
      if (match.result != PatternMatch::kNo) return match;
    }
  }
  return {};
}

// Whether a limit cut the reply between a call's opener and its arguments.
bool ReplyParser::StartsLikeCall(std::string_view text) const {
  return ending_ == Ending::kCut && !tools_.empty() &&
         std::ranges::any_of(syntax_.openings, [&](const ReplySyntax::Opening& opening) {
           return !opening.anchored && text.starts_with(opening.trigger) &&
                  syntax_.Match(opening.pattern + syntax_.heads[0], text, false).result ==
                      PatternMatch::kMore;
         });
}

void ReplyParser::StartCalls(const PatternMatch& head) {
  held_text_ = std::exchange(space_, {}) + std::string(rest().substr(0, head.size));
  calls_ = std::make_unique<CallReader>(syntax_, tools_, head.word, held_parts_);
  at_ += head.size;
  stage_ = Stage::kCalls;
}

bool ReplyParser::AtStart() {
  Emit(ReplyPart::kText, LeadingSpace(rest()));
  const std::string_view text = rest();
  if (text.empty() && !last()) return false;
  const auto opens = [&](const std::string& marker) {
    return LiteralStart(marker) == marker ? MatchExactly(marker, text, last())
                                          : syntax_.Match(marker, text, last());
  };
  std::vector<std::pair<Stage, PatternMatch>> candidates;
  // Reasoning comes first, unless the reply is a series of parts.
  const v1::ReplyFormat& format = syntax_.format;
  if ((options_.start == ReplyStart::kMayReason && !marked_) || !format.next_part().empty())
    candidates.emplace_back(Stage::kReasoning, opens(format.reasoning_open()));
  candidates.emplace_back(Stage::kCalls, CallAt(text, /*at_start=*/true));
  for (const std::string& marker : syntax_.answer_opens)
    candidates.emplace_back(Stage::kAnswer, opens(marker));
  // A model may write only some of the text between two parts.
  if (const size_t tag = TagSize(format.next_part()); tag > 0 && syntax_.has_headers()) {
    for (const std::string& piece :
         {format.next_part().substr(0, tag), format.next_part().substr(tag)})
      candidates.emplace_back(Stage::kStart, MatchExactly(piece, text, last()));
  }
  for (const auto& [stage, match] : candidates) {
    if (match.result == PatternMatch::kNo) continue;
    if (match.result == PatternMatch::kMore) return false;
    stage == Stage::kCalls ? StartCalls(match) : Enter(stage, match.size);
    return true;
  }
  // A limit may have cut the reply inside a header.
  if (ending_ == Ending::kCut && syntax_.has_headers() &&
      std::ranges::any_of(syntax_.answer_opens, [&](const std::string& marker) {
        return syntax_.Match(marker, text, false).result == PatternMatch::kMore;
      }))
    at_ = buffer_.size();
  stage_ = Stage::kAnswer;
  return true;
}

bool ReplyParser::InReasoning() {
  const std::string_view text = rest();
  size_t size = drafted_.value_or(0);
  for (; size < text.size(); ++size) {
    const std::string_view here = text.substr(size);
    PatternMatch end = MatchExactly(syntax_.format.reasoning_close(), here, last());
    for (const std::string& exit : syntax_.reasoning_exits) {
      if (end.result == PatternMatch::kNo) end = {MatchExactly(exit, here, last()).result, 0};
    }
    if (end.result == PatternMatch::kMore) return Pause(size);
    if (end.result == PatternMatch::kYes) {
      Emit(ReplyPart::kReasoning, size);
      drafted_.reset();
      Enter(Stage::kStart, end.size);
      return true;
    }
    const PatternMatch call = drafted_ ? PatternMatch() : CallAt(here, /*at_start=*/false);
    if (call.result == PatternMatch::kMore) return Pause(size);
    if (call.result == PatternMatch::kYes) {
      Emit(ReplyPart::kReasoning, size);
      drafted_ = 0;
      return true;
    }
  }
  if (drafted_ && last()) {
    // A call in the reasoning is only a draft, unless the reasoning is never closed.
    drafted_.reset();
    ReplyParts parts = ReplyParser(syntax_, tools_, {ReplyStart::kInAnswer}).Push(text, ending_);
    if (ending_ == Ending::kEnded && !parts.empty() && parts[0].kind == ReplyPart::kCallStart) {
      std::ranges::move(parts, std::back_inserter(out_));
      Enter(Stage::kAnswer, text.size());
      return false;
    }
  }
  return Pause(size);
}

bool ReplyParser::Pause(size_t size) {
  if (drafted_) {
    drafted_ = size;
  } else {
    Emit(ReplyPart::kReasoning, size);
  }
  return false;
}

PatternMatch ReplyParser::AnswerCloseAt(std::string_view text) const {
  // In a reply that has had no marker at all, one that closes an answer is ordinary text.
  if (!marked_ && !syntax_.format.answer_open().empty()) return {};
  const PatternMatch match = MatchExactly(syntax_.format.answer_close(), text, last());
  if (match.result != PatternMatch::kYes || !options_.shaped_answer) return match;
  if (match.size < text.size()) return {};
  return last() ? match : PatternMatch{PatternMatch::kMore};
}

bool ReplyParser::InAnswer() {
  const bool free = !options_.shaped_answer;
  // A separator that could be ordinary text is needed only before a call.
  const std::string& next_part = syntax_.format.next_part();
  const bool has_parts = free && (TagSize(next_part) > 0 || !tools_.empty());
  const std::string_view text = rest();
  for (size_t size = 0; size < text.size(); ++size) {
    const std::string_view here = text.substr(size);
    if (free && StartsLikeCall(here)) {
      Emit(ReplyPart::kText, size);
      Enter(Stage::kAnswer, here.size());
      return false;
    }
    for (const auto& [stage, match] :
         {std::pair(Stage::kCalls, free ? CallAt(here, /*at_start=*/false) : PatternMatch()),
          {Stage::kStart, has_parts ? MatchExactly(next_part, here, last()) : PatternMatch()},
          {Stage::kAnswer, AnswerCloseAt(here)}}) {
      if (match.result == PatternMatch::kNo) continue;
      Emit(ReplyPart::kText, size);
      if (match.result == PatternMatch::kMore) return false;
      stage == Stage::kCalls ? StartCalls(match) : Enter(stage, match.size);
      return true;
    }
  }
  Emit(ReplyPart::kText, text.size());
  return false;
}

bool ReplyParser::InCalls() {
  const std::string_view before = rest();
  std::string_view text = before;
  const CallReader::Result result = calls_->Read(text, ending_, held_parts_);
  at_ += before.size() - text.size();
  if (result == CallReader::Result::kBad && options_.streams_calls) {
    stage_ = Stage::kBroken;
    return false;
  }
  if (!options_.streams_calls) held_text_ += before.substr(0, before.size() - text.size());
  if (result == CallReader::Result::kBad) {
    held_parts_.clear();
    written_[ReplyPart::kText] = true;
    trims_ = false;
    out_.push_back({ReplyPart::kText, std::exchange(held_text_, {})});
    stage_ = Stage::kAnswer;
    return true;
  }
  if (options_.streams_calls || result == CallReader::Result::kDone)
    for (ReplyPart& part : std::exchange(held_parts_, {})) out_.push_back(std::move(part));
  if (result == CallReader::Result::kMore) return false;
  Enter(Stage::kAnswer, 0);
  return true;
}

}  // namespace drover
