#pragma once

#include <memory>

#include "lib/text/reasoning.h"
#include "worker/llama/base/vocabulary.h"
#include "worker/llama/draft/draft.h"
#include "worker/llama/sampling/lookahead.h"
#include "worker/llama/sampling/sampler.h"

namespace drover {

// Enforces one reply's reasoning budget and grammar during sampling. Its state depends only on the
// tokens that it has accepted, so replaying a reply on another worker restores it.
class ReplyGuide final : public Guide {
 public:
  // Fails if the grammar does not parse. `vocabulary` must outlive the guide.
  static absl::StatusOr<std::unique_ptr<ReplyGuide>> Make(const Vocabulary& vocabulary,
                                                          const wire::Plan& plan);

  std::optional<int32_t> Forced() const override;
  bool Allows(int32_t id) override;
  absl::Status Mask(std::span<float> scores) override;

  // Advances past a sampled token. Returns FAILED_PRECONDITION if the grammar rejects it.
  absl::Status Accept(int32_t id);

  // Drafts up to `most` tokens that the grammar is likely to force next. `left` is the number of
  // tokens that the reply may still have.
  Draft Guess(size_t most, size_t left);

  // The text that the token adds to the reply.
  std::string TextOf(int32_t id) const;

 private:
  ReplyGuide(const Vocabulary& vocabulary, const wire::Plan& plan);

  absl::Status GrammarStatus() const;

  const Vocabulary& vocabulary_;
  wire::Reasoning reasoning_;
  std::vector<int32_t> end_ids_;
  std::vector<int32_t> visible_ids_;
  std::vector<llama_token> close_ids_;
  size_t closed_ = 0;  // How many of `close_ids_` have been forced.
  ReasoningTracker tracker_;
  std::unique_ptr<gbnf::Matcher> grammar_;  // Null without a grammar.
  bool looks_ahead_ = true;
  Lookahead lookahead_;
  // The rest of the last guess, kept so that `hits_` is updated even if it was not drafted.
  std::vector<llama_token> guessed_;
  AcceptanceRate hits_{0.9};
};

}  // namespace drover
