#pragma once

#include <llama-cpp.h>

#include <memory>

#include "lib/text/reasoning.h"
#include "worker/llama/base/vocabulary.h"
#include "worker/llama/draft/draft.h"
#include "worker/llama/sampling/grammar_shape.h"
#include "worker/llama/sampling/lookahead.h"
#include "worker/llama/sampling/sampler.h"

namespace drover {

// Holds one reply to its plan's reasoning budget and grammar. Its state is a function of the tokens
// that it has accepted, so replaying a reply restores it.
class ReplyGuide final : public Guide {
 public:
  // Fails for a grammar that does not parse. `vocabulary` must outlive it.
  static absl::StatusOr<std::unique_ptr<ReplyGuide>> Make(const Vocabulary& vocabulary,
                                                          const wire::Plan& plan);

  std::optional<int32_t> Forced() const override;
  bool Allows(int32_t id) override;
  void Mask(std::span<float> scores) override;

  // FAILED_PRECONDITION if the grammar cannot take the token.
  absl::Status Accept(int32_t id);

  // The tokens that the grammar seems about to force, up to `most` of the `left` that the reply may
  // have.
  Draft Guess(size_t most, size_t left);

  // What the token adds to the reply.
  std::string TextOf(int32_t id) const;

 private:
  // What decides a token: the reasoning around the answer, or the grammar.
  enum class Verdict { kNo, kYes, kAskGrammar };

  ReplyGuide(const Vocabulary& vocabulary, const wire::Plan& plan);

  Verdict Judge(int32_t id) const;
  bool GrammarAllows(int32_t id);

  const Vocabulary& vocabulary_;
  wire::Reasoning reasoning_;
  std::vector<int32_t> end_ids_;
  std::vector<int32_t> visible_ids_;
  std::vector<llama_token> close_ids_;
  ReasoningSplitter splitter_;
  llama_sampler_ptr grammar_;
  llama_token library_end_ = LLAMA_TOKEN_NULL;  // What the grammar allows once it is complete.
  bool grammar_alive_ = true;  // False once the reply can only be opening its reasoning.
  size_t gap_ = 0;             // White space since the closer.
  GrammarShape shape_;
  bool looks_ahead_;
  Lookahead lookahead_;
  // What is left of the last guess, so that it is scored even if it was not drafted.
  std::vector<llama_token> guessed_;
  HitRate hits_{0.9};
};

}  // namespace drover
