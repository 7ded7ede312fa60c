#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/chat/reply/role_trimmer.h"
#include "daemon/chat/reply/stop_matcher.h"
#include "daemon/chat/reply/utf8_stream.h"
#include "daemon/chat/tools/call_parser.h"
#include "lib/text/reasoning.h"
#include "proto/wire.h"

namespace drover {

// An increment of a reply. A whole reply is the concatenation of its deltas.
struct Delta {
  std::string reasoning;
  std::string text;
  std::vector<v1::ToolCall> calls;
  std::vector<wire::Token> tokens;  // If logprobs were asked for.
  // If token ids were asked for. Only the first delta has the prompt's.
  std::vector<int32_t> prompt_ids;
  std::vector<int32_t> ids;

  bool empty() const {
    return reasoning.empty() && text.empty() && calls.empty() && tokens.empty() && ids.empty();
  }
};

// The post-processing that the daemon applies to a reply. Sampling is set by the wire::Plan.
struct ReplyRules {
  std::vector<std::string> stops;
  bool trim_role_markers = false;
  ToolFormat tool_format = ToolFormat::kNone;
  std::vector<Tool> tools;
  bool one_call = false;  // The reply ends after its first tool call.
  uint64_t first_call_id = 0;
  bool return_ids = false;
};

// Turns sampled tokens into a reply, for every API and engine. It handles end tokens, UTF-8,
// reasoning, tool calls, stop strings and leaked role markers. The result does not depend on how
// the bytes were split into tokens. One per reply, and not thread-safe.
class ReplyPipeline {
 public:
  ReplyPipeline(const wire::Plan& plan, const ReplyRules& rules);

  // Appends to `out` the output that `token` makes final. Once the reply is finished, further
  // tokens are ignored and not counted.
  void Push(const wire::Token& token, Delta& out);

  bool finished() const { return reason_ != v1::FINISH_REASON_UNSPECIFIED; }
  int tokens() const { return tokens_; }
  // Fills in the finish reason and the reply's token counts.
  void Describe(v1::Finish& finish) const;

 private:
  void AddText(std::string_view text, bool last, Delta& out);
  bool Stopped() const;

  std::vector<int32_t> end_ids_;
  int max_tokens_;
  int min_tokens_;
  bool logprobs_;
  bool return_ids_;
  bool one_call_;
  uint64_t first_call_id_;
  Utf8Stream utf8_;
  ReasoningSplitter reasoning_;
  CallParser parser_;
  std::optional<RoleTrimmer> roles_;
  StopMatcher stops_;
  int tokens_ = 0;
  int calls_ = 0;
  v1::FinishReason reason_ = v1::FINISH_REASON_UNSPECIFIED;
};

}  // namespace drover
