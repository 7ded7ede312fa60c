#pragma once

#include <map>
#include <string>
#include <vector>
#include "daemon/chat/prompt/format.h"
#include "drover/v1/decision.pb.h"

namespace drover {

// Builds multiple-choice prompts for a chat model, so that its first token is the answer. Each
// option gets a mark (such as "A", "Yes" or "3") that is a single token, and the prompt ends where
// the assistant's text would start.
class ChoicePrompt {
 public:
  struct Asked {
    RenderedPrompt prompt;
    std::vector<int32_t> mark_ids;  // The token id of each option's mark.
  };

  // `format` must outlive this object.
  ChoicePrompt(const ChatFormat& format, absl::Time now) : format_(format), now_(now) {}

  // Returns a Tokenize command for all possible marks. Pass its result to Learn() before calling
  // Ask().
  absl::StatusOr<wire::Tokenize> Candidates() const;
  void Learn(const wire::TokenIds& candidates);

  // The prompt starts with as many images as `images` says.
  absl::StatusOr<Asked> Ask(int images, const std::string& state,
                            const v1::Question& question) const;

 private:
  // Renders `text` as a user message, up to where the assistant's answer starts, with reasoning
  // off.
  absl::StatusOr<jinja::Text> UpToAnswer(int images, const std::string& text) const;
  std::vector<std::string> MarksFor(v1::QuestionType type, size_t count) const;

  const ChatFormat& format_;
  absl::Time now_;
  std::map<std::string, int32_t> ids_;  // The id of each candidate mark that is a single token.
};

}  // namespace drover
