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

// A part of a reply. A whole reply is its parts, appended.
struct Delta {
  std::string reasoning;
  std::string text;
  std::vector<v1::ToolCall> calls;
  std::vector<wire::Token> tokens;  // If logprobs were asked for.
  // If ids were asked for. Only the first part has those of the prompt.
  std::vector<int32_t> prompt_ids;
  std::vector<int32_t> ids;

  bool empty() const {
    return reasoning.empty() && text.empty() && calls.empty() && tokens.empty() && ids.empty();
  }
};

// What the daemon applies to a reply, beyond the worker's plan.
struct ReplyRules {
  std::vector<std::string> stops;
  bool trim_role_markers = false;
  ToolFormat tool_format = ToolFormat::kNone;
  std::vector<Tool> tools;
  bool one_call = false;  // The reply ends with its first call.
  uint64_t first_call_id = 0;
  bool return_ids = false;
};

// The one way from sampled tokens to a reply, for every API and engine: end tokens, UTF-8,
// reasoning, tool calls, stop strings, leaked roles. The result does not depend on how the bytes
// were cut into tokens.
class ReplyPipeline {
 public:
  ReplyPipeline(const wire::Plan& plan, const ReplyRules& rules);

  // Adds what `token` releases to `out`. Once the reply is finished, tokens are dropped, from the
  // count too.
  void Push(const wire::Token& token, Delta& out);

  bool finished() const { return reason_ != v1::FINISH_REASON_UNSPECIFIED; }
  int tokens() const { return tokens_; }
  // Fills in the reason, and the counts of the reply.
  void Describe(v1::Finish& finish) const;

 private:
  void AddText(std::string_view text, bool last, Delta& out);
  bool Stopped() const;

  std::vector<int32_t> end_ids_;
  int max_tokens_;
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
