#include "daemon/chat/prompt/bridge.h"

#include <algorithm>
#include <set>
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "daemon/chat/tools/reply_parser.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

absl::Status CannotBridge(std::string_view why) {
  return WithParam(Failure(Reason::kUnsupported, "this turn cannot be bridged: ", why,
                           "; send the whole conversation as messages instead"),
                   "previous");
}

// What a completion did, as far as it can be determined.
struct Completed {
  std::vector<std::string> called;  // The names of the tools, in order.
  bool in_reasoning = false;
};

Completed ReadCompletion(const ChatFormat& format, const std::vector<Tool>& tools,
                         const PreviousText& previous) {
  const std::string& completion = previous.completion;
  const bool opened =
      format.StartAfter(jinja::Text(previous.prompt_tail)) == ReplyStart::kInReasoning;
  ReplyParser parser(*format.syntax(), tools,
                     {opened ? ReplyStart::kInReasoning : ReplyStart::kMayReason});
  std::vector<std::string> names;
  for (const ReplyPart& part : parser.Push(completion, Ending::kEnded)) {
    if (part.kind == ReplyPart::kCallStart) names.push_back(part.text);
  }
  if (!names.empty()) return {names};
  for (const Tool& tool : tools) {
    if (absl::StrContains(completion, tool.name)) names.push_back(tool.name);
  }
  if (names.size() > 1) names.clear();
  return {names, parser.in_reasoning()};
}

// Renders conversations with a dummy assistant turn that ends in a sentinel word, to find the text
// that the template writes after that turn.
class DummyTurnRenderer {
 public:
  DummyTurnRenderer(const ChatFormat& format, const Conversation& next,
                    const std::vector<std::string>& called, absl::Time now)
      : format_(format), next_(next), now_(now), word_(UnusedWord(next)) {
    const bool one_name = std::set(called.begin(), called.end()).size() == 1;
    turn_ = MakeMessage("assistant", "");
    for (const v1::Message& result : next.messages) {
      if (result.role() != "tool") break;
      const size_t index = turn_.tool_calls_size();
      // Call ids do not appear in the completion, so an id cannot identify one of its calls.
      const bool in_order = result.tool_call_id().empty() && index < called.size();
      v1::ToolCall& call = *turn_.add_tool_calls();
      call.set_id(result.tool_call_id().empty() ? ToolCallId(index + 1) : result.tool_call_id());
      call.set_name(!result.name().empty() ? result.name()
                    : one_name             ? called[0]
                    : in_order             ? called[index]
                                           : unknown_name());
      call.set_arguments(absl::StrCat(R"({"key": ")", sentinel(), "\"}"));
    }
    if (!has_calls()) turn_.set_content(sentinel());
  }

  bool has_calls() const { return !turn_.tool_calls().empty(); }
  std::string unknown_name() const { return word_ + "Name"; }

  // The text after the sentinel when the dummy turn is the last message.
  absl::StatusOr<jinja::Text> Alone() const { return After({}, {}); }
  // The text after the sentinel when the new messages follow the dummy turn.
  absl::StatusOr<jinja::Text> WithNext() const { return After({}, next_.messages); }

  // Fails if the template drops a new message, or moves it to the start of the prompt.
  absl::Status CheckKeepsNext() const {
    std::vector<v1::Message> marked = next_.messages;
    for (size_t i = 0; i < marked.size(); ++i) marked[i].set_content(absl::StrCat(word_, i, "x"));
    ASSIGN_OR_RETURN(const jinja::Text text, After({}, marked));
    std::set<std::string_view> found;
    const std::string_view bytes = text.bytes();
    for (size_t at = 0; (at = bytes.find(word_, at)) != std::string_view::npos; ++at) {
      found.insert(bytes.substr(at, bytes.find('x', at + word_.size()) + 1 - at));
    }
    for (size_t i = 0; i < marked.size(); ++i) {
      if (found.contains(marked[i].content())) continue;
      return CannotBridge(absl::StrCat("the chat template drops messages[", i,
                                       "], or moves it into the earlier text"));
    }
    return absl::OkStatus();
  }

  // Fails if the output depends on earlier turns, as when a template numbers turns or tool calls. A
  // dummy history would get those numbers wrong.
  absl::Status CheckIgnoresHistory(const jinja::Text& with_next) const {
    std::vector<v1::Message> earlier = {MakeMessage("user", "Hello.")};
    if (has_calls()) {
      v1::ToolCall& call = *earlier.emplace_back(MakeMessage("assistant", "")).add_tool_calls();
      call = turn_.tool_calls(0);
      call.set_id(ToolCallId(0));
      earlier.push_back(MakeMessage("tool", "Done."));
    }
    earlier.push_back(MakeMessage("assistant", "Hello."));
    const absl::StatusOr<jinja::Text> later = After(earlier, next_.messages);
    if (!later.ok() || later->bytes() == with_next.bytes()) return absl::OkStatus();
    return CannotBridge(
        "the chat template writes these messages differently after each earlier turn");
  }

 private:
  std::string sentinel() const { return word_ + "End"; }

  absl::StatusOr<jinja::Text> After(std::vector<v1::Message> earlier,
                                    const std::vector<v1::Message>& later) const {
    Conversation probe{std::move(earlier), next_.tools, next_.arguments};
    probe.messages.push_back(MakeMessage("user", "Hello."));
    probe.messages.push_back(turn_);
    probe.messages.insert(probe.messages.end(), later.begin(), later.end());
    if (later.empty()) probe.arguments["add_generation_prompt"] = false;
    ASSIGN_OR_RETURN(const jinja::Text text, format_.Render(probe, now_));
    const size_t at = text.bytes().rfind(sentinel());
    if (at == std::string::npos) {
      return CannotBridge(has_calls() ? "the chat template does not write tool calls"
                                      : "the chat template does not write the assistant's text");
    }
    return text.Slice(at + sentinel().size(), text.size());
  }

  const ChatFormat& format_;
  const Conversation& next_;
  absl::Time now_;
  std::string word_;
  v1::Message turn_;
};

// How many bytes at the start of `with_next` the model has already generated.
size_t WrittenPart(const ChatFormat& format, const PreviousText& previous, bool has_calls,
                   const jinja::Text& alone, const jinja::Text& with_next) {
  // A truncated turn lacks all of its closing text. If tool results follow, the turn at least
  // finished its calls.
  if (!previous.end_id && !has_calls) return 0;
  size_t common =
      std::ranges::mismatch(alone.bytes(), with_next.bytes()).in1 - alone.bytes().begin();
  const Markers& markers = format.markers();
  // The sampled end token counts as the turn's closing token, even if the template writes another.
  if (const auto closer = format.FirstEnd(alone); closer && closer->at <= common) {
    const std::optional<Markers::Found> there = markers.Next(with_next, closer->at);
    return previous.end_id && there && there->at == closer->at ? there->end() : closer->at;
  }
  // If the template has no closing token, the end token is the next role's marker. It must be added
  // unless the model sampled it.
  if (const auto role = format.FirstEnd(with_next); role && role->at <= common) {
    return previous.end_id == role->marker->id() ? role->end() : role->at;
  }
  // Never split in the middle of a marker.
  for (auto found = markers.Next(with_next, 0); found && found->at < common;
       found = markers.Next(with_next, found->end())) {
    if (found->end() > common) common = found->at;
  }
  return has_calls ? common : 0;
}

}  // namespace

absl::StatusOr<RenderedPrompt> Bridge(const ChatFormat& format, const PreviousText& previous,
                                      const Conversation& next, absl::Time now) {
  if (std::ranges::count(next.messages, "assistant", &v1::Message::role) > 0) {
    return BadParam("messages",
                    "may not hold an assistant's turn beside `previous`; give only what follows "
                    "the previous completion");
  }
  const Completed completed = ReadCompletion(format, next.tools, previous);
  const DummyTurnRenderer probe(format, next, completed.called, now);
  ASSIGN_OR_RETURN(const jinja::Text with_next, probe.WithNext());
  ASSIGN_OR_RETURN(const jinja::Text alone, probe.Alone());
  RETURN_IF_ERROR(probe.CheckKeepsNext());
  RETURN_IF_ERROR(probe.CheckIgnoresHistory(with_next));

  const size_t written = WrittenPart(format, previous, probe.has_calls(), alone, with_next);
  jinja::Text glue;
  if (!previous.end_id && completed.in_reasoning)
    glue.Append(format.reply_format().reasoning_close());
  glue.Append(with_next, written, with_next.size());
  if (absl::StrContains(glue.bytes(), probe.unknown_name())) {
    return BadParam("messages",
                    "must give each tool's result its `name`, which the chat template writes");
  }
  return format.PromptOf(glue, /*after=*/previous.end_id.value_or(Markers::kAfterText));
}

}  // namespace drover
