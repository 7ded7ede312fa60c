#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/chat/reply/call_assembler.h"
#include "daemon/chat/reply/role_trimmer.h"
#include "daemon/chat/reply/stop_matcher.h"
#include "daemon/chat/reply/utf8_stream.h"
#include "daemon/chat/tools/reply_parser.h"
#include "proto/wire.h"

namespace drover {

// An increment of a reply. A whole reply is the concatenation of its deltas.
struct Delta {
  std::string reasoning;
  std::string text;
  std::vector<v1::ToolCall> calls;  // A piece of a call that has begun has no id or name.
  std::vector<wire::Token> tokens;  // If logprobs were asked for.
  // If token ids were asked for. Only the first delta has the prompt's.
  std::vector<int32_t> prompt_ids;
  std::vector<int32_t> ids;
  std::vector<wire::Token> prompt_logprobs;  // If they were asked for, in the first delta.
  std::string continuation;  // For a stream that can be continued: what this delta adds.

  bool empty() const {
    return reasoning.empty() && text.empty() && calls.empty() && tokens.empty() && ids.empty();
  }
};

// The post-processing that the daemon applies to a reply. Sampling is set by the wire::Plan.
struct ReplyRules {
  std::vector<std::string> stops;
  std::vector<int32_t> stop_ids;
  bool trim_role_markers = false;
  // The default reads the whole reply as its answer.
  std::shared_ptr<const ReplySyntax> syntax = std::make_shared<ReplySyntax>(v1::ReplyFormat());
  ReplyStart start = ReplyStart::kInAnswer;
  std::vector<Tool> tools;  // Those that may be called.
  bool requires_call = false;
  bool one_call = false;
  // The engine has no grammar, so calls are held until they have parsed.
  bool unconstrained = false;
  bool calls_in_pieces = false;  // Otherwise a call that a limit cuts off is left out.
  bool continues = false;        // The reply continues the last message.
  bool shaped_answer = false;    // By a response format.
  std::optional<OrderedJson> answer_schema;
  uint64_t first_call_id = 0;
  bool return_ids = false;
  bool answer_logprobs_only = false;
};

// Turns sampled tokens into a reply, for every API and engine. It handles end tokens, UTF-8,
// reasoning, tool calls, stop strings and leaked role markers. The result does not depend on how
// the bytes were split into tokens. One per reply, and not thread-safe.
class ReplyPipeline {
 public:
  ReplyPipeline(const wire::Plan& plan, ReplyRules rules);
  ReplyPipeline(const ReplyPipeline&) = delete;
  ReplyPipeline& operator=(const ReplyPipeline&) = delete;

  // Appends to `out` the output that `token` makes final. Once the reply is finished, further
  // tokens are ignored and not counted.
  void Push(const wire::Token& token, Delta& out);

  bool finished() const { return reason_ != v1::FINISH_REASON_UNSPECIFIED; }
  // INVALID_REPLY if a finished reply is not what its request demands.
  const absl::Status& status() const { return status_; }
  // Whether it keeps logprobs back until it knows if their tokens belong to the answer.
  bool holds_logprobs() const { return !held_logprobs_.empty(); }
  int tokens() const { return tokens_; }
  // Fills in the finish reason and the reply's token counts.
  void Describe(v1::Finish& finish) const;

 private:
  void AddText(std::string_view text, bool last, Delta& out);
  void KeepAnswerLogprobs(const ReplyPart& part, Delta& out);
  void AddParts(const ReplyParts& parts, Delta& out);
  absl::Status CheckEnded() const;
  bool Stopped() const;

  ReplyRules rules_;
  std::vector<int32_t> control_ids_;
  std::vector<int32_t> end_ids_;
  int max_tokens_;
  int min_tokens_;
  bool logprobs_;
  Utf8Stream utf8_;
  ReplyParser parser_;
  CallAssembler calls_;
  std::optional<RoleTrimmer> roles_;
  StopMatcher stops_;
  int tokens_ = 0;
  int reasoning_tokens_ = 0;
  std::string answer_;                      // Kept only to be checked against a schema.
  std::vector<wire::Token> held_logprobs_;  // Tokens that may turn out to be the answer's.
  absl::Status status_;
  v1::FinishReason reason_ = v1::FINISH_REASON_UNSPECIFIED;
};

}  // namespace drover
