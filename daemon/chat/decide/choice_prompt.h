#pragma once

#include <map>
#include <string>
#include <vector>
#include "daemon/chat/prompt/format.h"
#include "drover/v1/decision.pb.h"

namespace drover {

// Puts questions to a chat model so that its first token is the answer: each option gets a mark
// that is one token, and the prompt ends where the assistant's text would start.
class ChoicePrompt {
 public:
  struct Asked {
    RenderedPrompt prompt;
    std::vector<int32_t> mark_ids;  // For each option.
  };

  // `format` must outlive it.
  ChoicePrompt(const ChatFormat& format, absl::Time now) : format_(format), now_(now) {}

  // The words that could be marks. The result of this call goes to Learn(), before any Ask().
  absl::StatusOr<wire::Tokenize> Candidates() const;
  void Learn(const wire::TokenIds& candidates);

  absl::StatusOr<Asked> Ask(const std::string& state, const v1::Question& question) const;

 private:
  // The template's text up to the assistant's answer, with no reasoning before it.
  absl::StatusOr<jinja::Text> UpToAnswer(const std::string& text) const;
  std::vector<std::string> MarksFor(v1::QuestionType type, size_t count) const;

  const ChatFormat& format_;
  absl::Time now_;
  std::map<std::string, int32_t> ids_;  // Of the candidates that are one token.
};

}  // namespace drover
