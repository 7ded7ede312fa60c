#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/reply/stop_matcher.h"
#include "daemon/reply/utf8_stream.h"
#include "proto/wire.h"

namespace drover {

// A part of a reply. A whole reply is its parts, appended.
struct Delta {
  std::string text;
  std::vector<wire::Token> tokens;  // If logprobs were asked for.

  bool empty() const { return text.empty() && tokens.empty(); }
};

enum class FinishReason { kStop, kLength };

// The one way from sampled tokens to a reply, for every API and engine: end tokens, then UTF-8,
// then stop strings. The result does not depend on how the bytes were cut into tokens.
class ReplyPipeline {
 public:
  ReplyPipeline(const wire::Plan& plan, const std::vector<std::string>& stops);

  // Adds the text that `token` releases to `out`. Once the reply is finished, tokens are dropped,
  // from the count too.
  void Push(const wire::Token& token, Delta& out);

  std::optional<FinishReason> finish() const { return finish_; }
  std::string matched_stop() const { return stops_.matched() != nullptr ? *stops_.matched() : ""; }
  int tokens() const { return tokens_; }

 private:
  std::vector<int32_t> end_ids_;
  int max_tokens_;
  bool logprobs_;
  Utf8Stream utf8_;
  StopMatcher stops_;
  int tokens_ = 0;
  std::optional<FinishReason> finish_;
};

}  // namespace drover
