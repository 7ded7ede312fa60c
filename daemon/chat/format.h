#pragma once

#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "daemon/chat/markers.h"
#include "daemon/chat/message.h"
#include "daemon/jinja/template.h"

namespace drover {

// How one model wants its prompts, learnt from its description. Immutable, and safe on any thread.
class ChatFormat {
 public:
  explicit ChatFormat(const wire::ModelDescription& model);

  // Why the model cannot chat: it has no template, or one that does not parse.
  const absl::Status& status() const { return template_.status(); }

  // The pieces of the prompt that asks for the assistant's next turn.
  absl::StatusOr<wire::Tokenize> Prompt(std::span<const ChatMessage> messages,
                                        absl::Time now) const;

  // The model's end ids, and the control tokens with which its template closes the assistant's
  // turn and opens the user's.
  const std::vector<int32_t>& end_ids() const { return end_ids_; }

 private:
  absl::StatusOr<jinja::Text> Render(std::span<const ChatMessage> messages, absl::Time now) const;
  void LearnTurnEnds();

  absl::StatusOr<jinja::Template> template_;
  Markers markers_;
  jinja::Entries special_tokens_;
  bool knows_developer_;
  std::vector<int32_t> end_ids_;
};

// Puts the BOS token first, if the model wants one and it is not there yet.
void AddBos(const wire::ModelDescription& model, std::vector<int32_t>& ids);

}  // namespace drover
