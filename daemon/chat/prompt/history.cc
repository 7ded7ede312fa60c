#include "daemon/chat/prompt/history.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "daemon/chat/prompt/image_marks.h"
#include "daemon/chat/tools/literal_reader.h"

namespace drover {
namespace {

bool IsSystem(const ChatTurn& turn) { return turn.role == "system" || turn.role == "developer"; }

// Removes the result of `call` from `results`, if it is there.
std::optional<ChatTurn> TakeResult(const PastCall& call, History& results) {
  const auto found = std::ranges::find(results, call.id, &ChatTurn::call_id);
  if (found == results.end()) return std::nullopt;
  ChatTurn result = std::move(*found);
  results.erase(found);
  return result;
}

// Calls `visit` with each turn that is no result, and with the results that follow it. Results at
// the very start are visited with an empty turn.
template <typename Visit>
void ForEachExchange(History& history, const Visit& visit) {
  for (auto next = history.begin(); next != history.end();) {
    ChatTurn turn = next->role == "tool" ? ChatTurn() : std::move(*next++);
    History results;
    while (next != history.end() && next->role == "tool") results.push_back(std::move(*next++));
    visit(std::move(turn), std::move(results), next == history.end());
  }
}

// Adds a turn of the user or the assistant, after a filler turn if it would be out of place.
void AddInTurn(ChatTurn turn, History& history) {
  const std::string before = history.empty() ? "system" : history.back().role;
  if (turn.role == before && history.back().calls.empty()) {
    history.back().Append(turn.content);
    history.back().calls = std::move(turn.calls);
    return;
  }
  if (turn.role == "assistant" && before == "system")
    history.push_back({"user", jinja::Text("Go on.")});
  if (turn.role == "user" && before == "tool") history.push_back({"assistant", jinja::Text("OK.")});
  history.push_back(std::move(turn));
}

}  // namespace

void ChatTurn::Append(const jinja::Text& more, std::string_view gap) {
  if (!content.empty() && !more.empty()) content.Append(gap);
  content.Append(more);
}

History ReadHistory(const std::vector<v1::Message>& messages) {
  History history;
  std::vector<PastCall> unanswered;
  uint64_t made_ids = 0;
  int images = 0;
  for (const v1::Message& message : messages) {
    ChatTurn& turn = history.emplace_back(ChatTurn{
        message.role(), jinja::Text(message.content(), /*untrusted=*/true), message.reasoning()});
    for (const v1::ContentPart& part : message.parts())
      turn.content.Append(part.has_image() ? ImageMark(images++)
                                           : jinja::Text(part.text(), /*untrusted=*/true));
    if (!message.tool_calls().empty()) unanswered.clear();
    for (const v1::ToolCall& call : message.tool_calls()) {
      turn.calls.push_back({call.id().empty() ? ToolCallId(++made_ids) : call.id(), call.name(),
                            RepairedArguments(call.arguments())});
      unanswered.push_back({turn.calls.back().id, call.name()});
    }
    if (turn.role != "tool") continue;
    const std::string& id = message.tool_call_id();
    auto call = id.empty() ? std::ranges::find(unanswered, message.name(), &PastCall::name)
                           : std::ranges::find(unanswered, id, &PastCall::id);
    if (id.empty() && call == unanswered.end()) call = unanswered.begin();
    const bool known = call != unanswered.end();
    turn.call_id = known ? call->id : id.empty() ? ToolCallId(0) : id;
    turn.name = known ? call->name : message.name();
    if (known) unanswered.erase(call);
  }
  return history;
}

void RenameCalls(CallIds style, History& history) {
  if (style == CallIds::kAny) return;
  std::map<std::string, std::string> named;
  size_t count = 0;
  const auto rename = [&](std::string& id) {
    if (style == CallIds::kNamed) {
      if (named.contains(id)) id = named[id];
    } else if (id.size() != 9 || !std::ranges::all_of(id, absl::ascii_isalnum)) {
      id = ToolCallId(std::hash<std::string>()(id));
    }
  };
  for (ChatTurn& turn : history) {
    for (PastCall& call : turn.calls) {
      named[call.id] = absl::StrCat("functions.", call.name, ":", count++);
      rename(call.id);
    }
    if (turn.role == "tool") rename(turn.call_id);
  }
}

History WithOneCallEach(History history) {
  History split;
  ForEachExchange(history, [&](ChatTurn turn, History results, bool /*last*/) {
    const std::vector<PastCall> calls = std::exchange(turn.calls, {});
    if (calls.empty() && !turn.role.empty()) split.push_back(turn);
    for (const PastCall& call : calls) {
      split.push_back(std::exchange(turn, {turn.role}));
      split.back().calls = {call};
      if (std::optional<ChatTurn> result = TakeResult(call, results))
        split.push_back(*std::move(result));
    }
    std::ranges::move(results, std::back_inserter(split));
  });
  return split;
}

History Alternating(History history) {
  for (ChatTurn& turn : history) {
    if (IsSystem(turn)) turn.role = "system";
    if (turn.role != "assistant") turn.calls.clear();
  }
  MergeSystemTurns(history);
  History fixed;
  ForEachExchange(history, [&](ChatTurn turn, History results, bool last) {
    const std::vector<PastCall> calls = turn.calls;
    if (!calls.empty() && !turn.content.empty()) turn.reasoning.clear();
    if (turn.role == "system") {
      fixed.push_back(std::move(turn));
    } else if (turn.role == "user" || !calls.empty() ||
               !absl::StripAsciiWhitespace(turn.content.bytes()).empty()) {
      AddInTurn(std::move(turn), fixed);
    }
    const bool awaits_results = last && results.empty();
    for (const PastCall& call : calls) {
      if (awaits_results) break;
      fixed.push_back(TakeResult(call, results)
                          .value_or(ChatTurn{.role = "tool",
                                             .content = jinja::Text("No result."),
                                             .call_id = call.id,
                                             .name = call.name}));
    }
    // A result whose call is gone, as after a client has shortened the history, is plain text.
    for (ChatTurn& result : results) AddInTurn({"user", std::move(result.content)}, fixed);
  });
  if (std::ranges::all_of(fixed, IsSystem)) fixed.push_back({"user", jinja::Text("Go on.")});
  return fixed;
}

void MergeSystemTurns(History& history) {
  const auto is_system = [](const ChatTurn& turn) { return turn.role == "system"; };
  if (std::ranges::none_of(history, is_system)) return;
  ChatTurn merged{"system"};
  for (const ChatTurn& turn : history) {
    if (is_system(turn)) merged.Append(turn.content);
  }
  std::erase_if(history, is_system);
  history.insert(history.begin(), std::move(merged));
}

History WithoutRepeats(History history) {
  History joined;
  for (ChatTurn& turn : history) {
    if (!joined.empty() && joined.back().role == turn.role && turn.role != "tool" &&
        turn.calls.empty() && joined.back().calls.empty()) {
      joined.back().Append(turn.content);
    } else {
      joined.push_back(std::move(turn));
    }
  }
  return joined;
}

}  // namespace drover
