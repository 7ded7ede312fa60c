#include "daemon/chat/prompt/call_probe.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "daemon/chat/prompt/template_traits.h"
#include "daemon/chat/tools/reply_parser.h"

namespace drover {
namespace {

constexpr int kProbeNumber = 735197;
constexpr std::string_view kSecondKey = "droverlast";

// Puts placeholders in place of the probe's words, and of the numbers that count calls.
std::string WithPlaceholders(std::string text) {
  absl::StrReplaceAll({{kProbeName, kName},
                       {absl::StrCat(kProbeId, "A"), kId},
                       {absl::StrCat(kProbeId, "B"), kId},
                       {kProbeKey, kKey},
                       {kSecondKey, kKey},
                       {kProbeText, kValue},
                       {absl::StrCat(kProbeNumber), kValue}},
                      &text);
  const auto in_word = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  for (size_t at = 1; (at = text.find_first_of("01", at)) != std::string::npos; ++at) {
    if (!in_word(text[at - 1]) && !in_word(text[at + 1])) text.replace(at, 1, kId);
  }
  return text;
}

// The text of the object that holds the argument, such as `{"KEY": "VALUE"}`. Empty if the
// arguments are not an object.
std::string_view ObjectAround(std::string_view call) {
  const size_t key = call.find(kKey);
  const size_t open = call.substr(0, key).find_last_not_of(" \n\"'");
  const size_t close = call.find('}', call.find(kValue) + kValue.size());
  if (open == std::string::npos || call[open] != '{' || close == std::string::npos) return {};
  return call.substr(open, close + 1 - open);
}

// The text of the first argument, from the tag that holds or precedes its key, to the tag that
// follows its value. Without tags, it is from the key to the value.
std::string_view PairAround(std::string_view call) {
  const size_t key = call.find(kKey);
  const size_t value = call.find(kValue, key);
  if (value == std::string::npos) return {};
  const size_t after = value + kValue.size();
  const size_t next = std::min(call.find_first_not_of(" \n", after), call.size());
  if (const size_t tag = TagSize(call.substr(next)); tag > 0) {
    const size_t open = call.find_last_of(std::string(1, call[next]), key);
    if (open != std::string::npos && open > call.rfind(kName, key))
      return call.substr(open, next + tag - open);
  }
  const bool quoted = after < call.size() && call[value - 1] == call[after] &&
                      absl::StrContains("\"'", call[after]);
  return call.substr(key, after + (quoted ? 1 : 0) - key);
}

// Learns how arguments are spelt. Returns their text in `call`, which has one string argument.
std::string LearnArguments(const RenderCalls& render, const std::string& call,
                           v1::ReplyFormat& format) {
  if (const std::string_view object = ObjectAround(call); !object.empty()) {
    const std::string before_value = TextBetween(object, ":", kValue);
    const std::string_view quote = absl::StripAsciiWhitespace(before_value);
    if (quote.size() > 1) format.set_quote(quote);
    return std::string(object);
  }
  const std::string numbers =
      WithPlaceholders(render({{{kProbeKey, kProbeNumber}, {kSecondKey, kProbeNumber}}}));
  const std::string pair(PairAround(call));
  format.set_argument(PairAround(numbers));
  format.set_argument_separator(TextBetween(numbers, format.argument(), format.argument()));
  if (!pair.ends_with('"') && !pair.ends_with('\'')) format.set_text_argument(pair);
  return pair;
}

bool ReadsBack(const RenderCalls& render, const v1::ReplyFormat& format) {
  if (!CheckReplyFormat(format).ok()) return false;
  const OrderedJson arguments = {{kProbeKey, kProbeText}, {kSecondKey, {kProbeNumber, true}}};
  const ReplySyntax syntax(format);
  const std::vector<Tool> tools = ProbeCalls({}).tools;
  std::string read;
  for (const ReplyPart& part : ReplyParser(syntax, tools, {ReplyStart::kAfterReasoning})
                                   .Push(render({arguments}), Ending::kEnded)) {
    if (part.kind != ReplyPart::kText) read += part.text;
  }
  return read == absl::StrCat(kProbeName, arguments.dump());
}

}  // namespace

bool LearnCallFormat(const RenderCalls& render, bool parallel, v1::ReplyFormat& format) {
  const OrderedJson arguments = {{kProbeKey, kProbeText}};
  std::string one = WithPlaceholders(render({arguments}));
  const size_t name = one.find(kName);
  if (name >= one.find(kKey) || TextBetween(one, kKey, kValue).empty()) return false;
  const std::string spelt = LearnArguments(render, one, format);
  if (spelt.empty() || absl::StrReplaceAll({{spelt, kArguments}}, &one) != 1) return false;
  const size_t end = one.find(kArguments) + kArguments.size();
  format.set_calls_open(one.substr(0, name));
  format.set_call(one.substr(name, end - name));
  format.set_calls_close(one.substr(end));
  if (parallel) {
    const std::string two = WithPlaceholders(render({arguments, arguments}));
    const size_t last = two.rfind(spelt);
    format.set_call_separator(TextBetween(two, spelt, kName));
    // Some templates leave out their last tag after a single call.
    if (last != std::string::npos) format.set_calls_close(two.substr(last + spelt.size()));
  }
  return ReadsBack(render, format);
}

}  // namespace drover
