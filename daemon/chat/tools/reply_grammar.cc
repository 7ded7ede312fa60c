#include "daemon/chat/tools/reply_grammar.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "daemon/chat/grammar/schema.h"

namespace drover {
namespace {

// When calls are required, a model that would rather answer could go on calling.
constexpr uint64_t kMaxRequiredCalls = 16;
constexpr uint64_t kMaxCalls = 128;
// Sizes of the grammar. Past the first, properties keep their order. No schema may pass the second.
constexpr size_t kCompactFromBytes = 3 << 19;
constexpr size_t kMostBytes = 5 << 19;
// After this many schemas that were too large, no more are tried.
constexpr int kMaxRolledBack = 8;
constexpr std::string_view kGap = R"([ \t\r\n]{0,4})";

class ReplyGrammarBuilder {
 public:
  ReplyGrammarBuilder(Grammar& grammar, const ReplySyntax& syntax, const std::vector<Tool>& tools,
                      const ReplyDemands& demands)
      : grammar_(grammar),
        syntax_(syntax),
        format_(syntax.format),
        tools_(tools),
        demands_(demands) {}

  ReplyGrammar Build() && {
    if (!tools_.empty()) AddCalls();
    const std::string part = Part();
    const std::string reasoning = Reasoning(part);
    if (demands_.start == ReplyStart::kInAnswer) {
      result_.expression = Text(part, /*at_start=*/false);
    } else if (demands_.start == ReplyStart::kInReasoning) {
      result_.expression = reasoning;
    } else if (demands_.start == ReplyStart::kAfterReasoning || reasoning.empty()) {
      result_.expression = part;
    } else {
      result_.expression = grammar_.AnyOf(
          {part, absl::StrCat(kGap, " ", Marker(format_.reasoning_open()), " ", reasoning)});
    }
    return std::move(result_);
  }

 private:
  bool is_free() const { return demands_.answer.empty() && !demands_.requires_call; }
  std::string Optional(const std::string& item) { return grammar_.Repeat(item, 0, 1); }

  std::string Pattern(std::string_view pattern, std::string_view name = "") {
    return PatternExpression(grammar_, pattern, name, format_.header_tags());
  }

  std::string AnyPattern(const std::vector<std::string>& patterns, std::string_view name = "") {
    std::vector<std::string> choices;
    choices.reserve(patterns.size());
    for (const std::string& pattern : patterns) choices.push_back(Pattern(pattern, name));
    return grammar_.AnyOf(choices);
  }

  // A marker with no placeholder is matched exactly, as the parser does.
  std::string Marker(const std::string& marker) {
    return LiteralStart(marker) == marker ? Grammar::Literal(marker) : Pattern(marker);
  }

  ArgumentStyle Style() {
    ArgumentStyle style{{syntax_.has_pairs() || !format_.quote().empty(), format_.quote()}};
    if (!syntax_.has_pairs()) return style;
    const auto up_to_value = [&](std::string_view pattern) {
      const std::string_view solid = absl::StripTrailingAsciiWhitespace(pattern);
      return absl::StrCat(Pattern(solid), " ", Grammar::Literal(pattern.substr(solid.size())));
    };
    const std::string& separator = format_.argument_separator();
    style.pairs = {
        .before_key = grammar_.Rule(Pattern(syntax_.value_pair.before_key)),
        .before_value = grammar_.Rule(up_to_value(syntax_.value_pair.before_value)),
        .after_value = grammar_.Rule(Pattern(syntax_.value_pair.after_value)),
        .separator = separator.empty() ? std::string(Grammar::kSpace) : Pattern(separator)};
    if (syntax_.has_raw_text()) {
      const std::string& after = syntax_.text_pair.after_value;
      const std::string closer(absl::StripAsciiWhitespace(after));
      style.pairs->before_text = grammar_.Rule(up_to_value(syntax_.text_pair.before_value));
      style.pairs->after_text = Grammar::Literal(after);
      style.pairs->text_closer = closer;
    }
    return style;
  }

  void AddCalls() {
    ArgumentStyle style = Style();
    const std::string any_arguments =
        AddArguments(grammar_, OrderedJson::object(), style).expression;
    // Where a format has no white space around its arguments, a model may still write some.
    const std::string space(syntax_.has_raw_text() ? Grammar::kSpace : Grammar::kNothing);
    std::vector<std::string> choices;
    int rolled_back = 0;
    for (const Tool& tool : tools_) {
      style.unlisted_properties = !demands_.requires_call && !tool.strict;
      style.compact = grammar_.size() > kCompactFromBytes;
      // A schema that does not fit in what is left of the grammar must not fail the other tools.
      ArgumentGrammar arguments = {any_arguments, true};
      if (rolled_back < kMaxRolledBack) {
        const Grammar::Mark before = grammar_.mark();
        ArgumentGrammar own = AddArguments(grammar_, tool.parameters, style);
        if (own.expression.empty() || grammar_.size() > kMostBytes) {
          grammar_.RollBack(before);
          ++rolled_back;
        } else {
          arguments = std::move(own);
        }
      }
      if (arguments.skipped_parts)
        result_.ignored.push_back("parts of the parameters of " + tool.name);
      choices.push_back(absl::StrCat(AnyPattern(syntax_.heads, tool.name), " ", space, " ",
                                     arguments.expression, " ", space));
    }
    const bool several = !demands_.one_call && !syntax_.separators.empty();
    const std::string run = absl::StrCat(
        grammar_.List(grammar_.AnyOf(choices), several ? AnyPattern(syntax_.separators) : "", 1,
                      !several                 ? 1
                      : demands_.requires_call ? kMaxRequiredCalls
                                               : kMaxCalls),
        " ", AnyPattern(syntax_.closers), " ", kGap);
    std::vector<std::string> marked;
    std::vector<std::string> all;
    for (const ReplySyntax::Opening& opening : syntax_.openings) {
      all.push_back(opening.pattern);
      if (opening.anchored) {
        AddAnchoredTriggers(opening);
      } else {
        marked.push_back(opening.pattern);
        triggers_.push_back(opening.trigger);
      }
    }
    if (!marked.empty())
      calls_ = grammar_.Rule(absl::StrCat(kGap, " ", AnyPattern(marked), " ", run));
    first_calls_ = grammar_.Rule(absl::StrCat(kGap, " ", AnyPattern(all), " ", run));
  }

  void AddAnchoredTriggers(const ReplySyntax::Opening& opening) {
    std::vector<std::string> names = demands_.banned_tools;
    for (const Tool& tool : tools_) names.push_back(tool.name);
    for (const std::string& head : syntax_.heads) {
      const std::string start = absl::StrCat(opening.pattern, head, syntax_.has_pairs() ? "" : "{");
      for (const std::string& name : names)
        anchored_triggers_.emplace_back(LiteralStart(absl::StrReplaceAll(start, {{kName, name}})));
    }
  }

  // Free text, and what may follow it.
  std::string Text(const std::string& part, bool at_start) {
    Grammar::Words words{.anywhere = triggers_, .ignore_space = true};
    if (at_start) words.at_start = anchored_triggers_;
    if (at_start && demands_.start != ReplyStart::kAfterReasoning)
      words.at_start.push_back(format_.reasoning_open());
    std::vector<std::string> then = {std::string(Grammar::kNothing)};
    if (!calls_.empty()) then.push_back(calls_);
    if (!format_.next_part().empty()) {
      words.anywhere.push_back(format_.next_part());
      then.push_back(Grammar::Literal(format_.next_part()) + " " + part);
    }
    return grammar_.Without(words) + " " + grammar_.AnyOf(then);
  }

  // The part of a reply that follows its reasoning.
  std::string Part() {
    std::string part = grammar_.Declare();
    std::vector<std::string> choices;
    if (!tools_.empty()) choices.push_back(first_calls_);
    const bool wrapped = !format_.answer_open().empty();
    const std::string open = absl::StrCat(kGap, " ", Marker(format_.answer_open()));
    if (is_free()) {
      if (wrapped) choices.push_back(open + " " + Text(part, /*at_start=*/false));
      choices.push_back(syntax_.has_headers()
                            ? Pattern(syntax_.answer_opens[1]) + " " + Text(part, false)
                            : Text(part, /*at_start=*/true));
    } else if (!demands_.requires_call) {
      std::string answer = demands_.answer;
      if (const std::string& close = format_.answer_close(); !close.empty())
        absl::StrAppend(&answer, " ", Optional(absl::StrCat(kGap, " ", Grammar::Literal(close))));
      if (wrapped) choices.push_back(open + " " + answer);
      if (!syntax_.has_headers()) choices.push_back(answer);
    } else if (wrapped && !format_.next_part().empty()) {
      // Some models write an empty answer before their calls.
      choices.push_back(
          absl::StrCat(open, " ", Grammar::Literal(format_.next_part()), " ", first_calls_));
    }
    grammar_.Define(part, grammar_.AnyOf(choices));
    return part;
  }

  // The reply from inside its reasoning. Empty if the model does not reason.
  std::string Reasoning(const std::string& part) {
    const std::string& close = format_.reasoning_close();
    if (close.empty()) return "";
    Grammar::Words words{.anywhere = {close}, .ignore_space = true};
    std::ranges::copy(syntax_.reasoning_exits, std::back_inserter(words.anywhere));
    std::vector<std::string> choices = {
        absl::StrCat(grammar_.Without(words), " ", Grammar::Literal(close), " ", kGap, " ", part)};
    // Reasoning that is never closed may end in calls, and in nothing only if nothing is owed.
    words.anywhere.insert(words.anywhere.end(), triggers_.begin(), triggers_.end());
    if (is_free()) choices.push_back(grammar_.Without(words));
    if (!triggers_.empty()) choices.push_back(grammar_.Without(words) + " " + calls_);
    return grammar_.AnyOf(choices);
  }

  Grammar& grammar_;
  const ReplySyntax& syntax_;
  const v1::ReplyFormat& format_;
  const std::vector<Tool>& tools_;
  const ReplyDemands& demands_;
  std::string first_calls_;  // Calls at the start of a part.
  std::string calls_;        // Calls after text. Empty if the format has none there.
  std::vector<std::string> triggers_;
  std::vector<std::string> anchored_triggers_;
  ReplyGrammar result_;
};

}  // namespace

ReplyGrammar AddReply(Grammar& grammar, const ReplySyntax& syntax, const std::vector<Tool>& tools,
                      const ReplyDemands& demands) {
  return ReplyGrammarBuilder(grammar, syntax, tools, demands).Build();
}

}  // namespace drover
