#include "daemon/chat/prompt/format_probe.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "daemon/chat/prompt/call_probe.h"
#include "daemon/chat/tools/text_pattern.h"

namespace drover {
namespace {

std::string Trimmed(std::string_view text) { return std::string(absl::StripAsciiWhitespace(text)); }

std::string_view Before(std::string_view text, std::string_view word) {
  return text.substr(0, text.find(word));
}

std::string_view LastTag(std::string_view text) {
  const std::vector<std::string_view> tags = TagsIn(text);
  return tags.empty() ? std::string_view() : tags.back();
}

// The start that two texts share, without a tag that it ends inside.
std::string SharedStart(std::string_view a, std::string_view b) {
  const std::string_view shared(a.begin(), std::ranges::mismatch(a, b).in1);
  for (const std::string_view tag : TagsIn(a)) {
    if (tag.begin() < shared.end() && tag.end() > shared.end()) return {a.begin(), tag.begin()};
  }
  return std::string(shared);
}

class FormatLearner {
 public:
  FormatLearner(const TemplateProbe& probe, const TemplateTraits& traits)
      : probe_(probe), traits_(traits) {}

  v1::ReplyFormat Learn() && {
    const Conversation answer = ProbeTurns({"user", "assistant"});
    const Conversation call = ProbeCalls({{{kProbeKey, kProbeText}}});
    const std::string prompt = AfterUser(ProbeTurns({"user"}));
    const std::string answered = AfterUser(answer);
    const std::string called = traits_.transcribed.calls ? "" : AfterUser(call);
    std::string reasoned = AfterUser(answer, kProbeThought);
    if (!absl::StrContains(reasoned, kProbeThought)) reasoned = AfterUser(call, kProbeThought);
    if (!absl::StrContains(reasoned, kProbeThought)) reasoned.clear();

    LearnRoleHeader(prompt, {answered, called, reasoned});
    LearnReasoning(prompt, reasoned, Before(Own(answered), Sentinel(1)));
    if (absl::StrContains(answered, Sentinel(1))) {
      // A marker that ends in a word keeps the white space that ends the word.
      const std::string_view open = Before(Body(answered), Sentinel(1));
      const bool word = !Trimmed(open).empty() && absl::ascii_isalnum(Trimmed(open).back());
      format_.set_answer_open(word ? std::string(open) : Trimmed(open));
      format_.set_answer_close(answered.substr(answered.find(Sentinel(1)) + Sentinel(1).size()));
    }
    LearnAnswerTags();
    LearnNextPart(called);
    const RenderCalls render = [&](const std::vector<OrderedJson>& arguments) {
      return std::string(CallsOf(AfterUser(ProbeCalls(arguments))));
    };
    if (v1::ReplyFormat with_calls = format_;
        !called.empty() && LearnCallFormat(render, traits_.has_parallel_calls, with_calls))
      format_ = with_calls;
    LearnHeaders();
    // Llama's models may write this before a call, though their templates never do.
    if (format_.calls_open().starts_with('{') && probe_.is_token("<|python_tag|>"))
      format_.set_calls_open("<|python_tag|>" + format_.calls_open());
    return std::move(format_);
  }

 private:
  // What the template writes after the user's text.
  std::string AfterUser(Conversation conversation, std::string_view reasoning = "") const {
    conversation.tools = ProbeCalls({}).tools;
    if (conversation.messages.size() > 1) {
      conversation.messages[1].set_reasoning(reasoning);
      conversation.arguments["add_generation_prompt"] = false;
    }
    const std::string text = probe_.render(conversation, traits_);
    const size_t at = text.rfind(Sentinel(0));
    return at == std::string::npos ? "" : text.substr(at + Sentinel(0).size());
  }

  // The part of such a text that the model writes.
  std::string_view Own(std::string_view turn) const {
    return absl::StripPrefix(turn, role_header_);
  }

  // The same, without an empty reasoning block.
  std::string_view Body(std::string_view turn) const {
    turn = absl::StripLeadingAsciiWhitespace(Own(turn));
    for (const std::string& marker : {format_.reasoning_open(), format_.reasoning_close()})
      turn = absl::StripLeadingAsciiWhitespace(absl::StripPrefix(turn, marker));
    return turn;
  }

  // The same, without an empty answer.
  std::string_view CallsOf(std::string_view turn) const {
    return absl::StripPrefix(Body(turn), format_.answer_open() + format_.next_part());
  }

  // The role header is what every turn of the assistant starts with, and the prompt has too.
  void LearnRoleHeader(const std::string& prompt, const std::vector<std::string>& turns) {
    std::string shared(Before(turns[0], Sentinel(1)));
    for (const std::string& turn : turns) {
      if (!turn.empty()) shared = SharedStart(shared, turn);
    }
    role_header_ = SharedStart(shared, prompt);
    // A prompt may have instructions before its last tag that a past turn lacks.
    const std::string_view rest = Own(shared);
    if (const std::string_view tag = rest.substr(0, TagSize(rest)); Trimmed(prompt).ends_with(tag))
      role_header_ += tag;
  }

  void LearnReasoning(const std::string& prompt, const std::string& reasoned,
                      std::string_view before_answer) {
    std::string open;
    std::string close;
    // Many templates drop reasoning from the history, and only mention their markers. In the
    // vocabulary only a closer counts, since a lone opener could start an endless block.
    for (const auto& [opener, closer] :
         {std::pair("<think>", "</think>"),
          {"[THINK]", "[/THINK]"},
          {"<|channel>thought", "<channel|>"},
          {"<|inner_prefix|>", "<|inner_suffix|>"},
          {"Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]"}}) {
      const bool known = probe_.mentions(opener) || probe_.mentions(closer) ||
                         (closer[1] == '/' && probe_.is_token(closer));
      if (!known || !open.empty()) continue;
      open = opener;
      close = closer;
    }
    if (open.empty() && !reasoned.empty()) {
      const std::string_view after =
          std::string_view(reasoned).substr(reasoned.find(kProbeThought) + kProbeThought.size());
      close = Trimmed(Before(after, Sentinel(1)));
      if (const std::string lead = Trimmed(before_answer);
          !lead.empty() && close.size() > lead.size() && close.ends_with(lead)) {
        close = Trimmed(absl::StripSuffix(close, lead));
      } else if (TagSize(close) > 0) {
        close.resize(TagSize(close));
      } else if (!absl::StrContains(after, Sentinel(1))) {
        return;
      }
      open = Trimmed(Before(Own(reasoned), kProbeThought));
      if (open.empty()) open = Trimmed(Own(prompt));
      if (open.empty()) open = LastTag(role_header_);
    }
    if (open.empty() || close.empty()) return;
    format_.set_reasoning_open(open);
    format_.set_reasoning_close(close);
    role_header_ = std::string(Before(role_header_, open));
    if (TagSize(close) == close.size()) role_header_ = std::string(Before(role_header_, close));
  }

  // A template may ask the model for markers that it never writes itself.
  void LearnAnswerTags() {
    if (!format_.answer_open().empty()) return;
    for (const auto& [open, close] : {std::pair("<response>", "</response>"),
                                      {"[BEGIN FINAL RESPONSE]", "[END FINAL RESPONSE]"}}) {
      if (!probe_.mentions(open) || !probe_.mentions(close)) continue;
      format_.set_answer_open(open);
      format_.set_answer_close(close);
    }
  }

  // Some models end each part of a reply like a message, and start the next with a role header.
  void LearnNextPart(const std::string& called) {
    const std::string& close = format_.reasoning_close();
    if (TagsIn(close).size() > 1 &&
        Trimmed(role_header_)
            .ends_with(std::string_view(LastTag(close).begin(), close.data() + close.size()))) {
      format_.set_next_part(close);
    } else if (!called.empty() && !format_.answer_open().empty()) {
      Conversation both = ProbeCalls({{{kProbeKey, kProbeText}}});
      both.messages[1].set_content(Sentinel(1));
      const std::string between = Trimmed(TextBetween(AfterUser(both), Sentinel(1), kProbeName));
      if (Trimmed(role_header_).ends_with(between)) format_.set_next_part(between);
    }
  }

  // If each part starts with a header that ends in the same tag, models vary the words in it.
  void LearnHeaders() {
    const std::string end(LastTag(format_.answer_open()));
    if (end.empty() || format_.next_part().empty() || !format_.answer_open().ends_with(end) ||
        !format_.reasoning_open().ends_with(end))
      return;
    for (const std::string_view tag : TagsIn(Before(format_.answer_open(), end)))
      absl::StrAppend(format_.mutable_header_tags(), tag);
    // Harmony's models may write this in a header, though their templates never do.
    if (!format_.header_tags().empty()) *format_.mutable_header_tags() += "<|constrain|>";
    const std::string header = absl::StrCat(kHeader, end);
    absl::StrReplaceAll({{end, header}}, format_.mutable_answer_open());
    absl::StrReplaceAll({{end, header}}, format_.mutable_reasoning_open());
    if (const size_t at = format_.call().find(end); at != std::string::npos) {
      format_.set_call(absl::StrCat(kName, kHeader, format_.call().substr(at)));
      format_.set_calls_open(absl::StrCat(kHeader, " ", format_.calls_open()));
    }
  }

  const TemplateProbe& probe_;
  const TemplateTraits& traits_;
  std::string role_header_;
  v1::ReplyFormat format_;
};

}  // namespace

v1::ReplyFormat LearnReplyFormat(const TemplateProbe& probe, const TemplateTraits& traits) {
  return FormatLearner(probe, traits).Learn();
}

}  // namespace drover
