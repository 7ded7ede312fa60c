#pragma once

#include "daemon/chat/grammar/grammar.h"
#include "daemon/chat/tools/reply_syntax.h"
#include "daemon/chat/tools/tool.h"

namespace drover {

// What a reply must be.
struct ReplyDemands {
  ReplyStart start = ReplyStart::kMayReason;
  std::string answer;  // An expression. Empty for any text.
  bool requires_call = false;
  bool one_call = false;
  std::vector<std::string> banned_tools;  // The model is shown these, but may not call them.
};

struct ReplyGrammar {
  std::string expression;
  // Names each tool with a part of its schema that is malformed, or too large for the grammar.
  std::vector<std::string> ignored;
};

// The grammar of a whole reply: its reasoning, and then an answer, calls of `tools`, or both. Text
// is free until it opens a call. The reply cannot end while it owes a call or a constrained answer.
ReplyGrammar AddReply(Grammar& grammar, const ReplySyntax& syntax, const std::vector<Tool>& tools,
                      const ReplyDemands& demands);

}  // namespace drover
