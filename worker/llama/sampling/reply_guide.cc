#include "worker/llama/sampling/reply_guide.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "worker/loop/outbox.h"

namespace drover {
namespace {

// The most bytes of whitespace before the reasoning's opening marker, or after its closing marker.
constexpr size_t kMaxGap = 4;
// Lookahead clones the grammar, so it is off for a grammar whose copy_cost exceeds this.
constexpr uint64_t kMaxCopyCost = 2'000'000;
constexpr size_t kLookaheadBytes = 96;

}  // namespace

ReplyGuide::ReplyGuide(const Vocabulary& vocabulary, const wire::Plan& plan)
    : vocabulary_(vocabulary),
      reasoning_(plan.reasoning()),
      end_ids_(plan.end_ids().begin(), plan.end_ids().end()),
      visible_ids_(plan.visible_ids().begin(), plan.visible_ids().end()),
      splitter_(reasoning_.open(), reasoning_.close(), reasoning_.opened()),
      shape_(ShapeOf(plan.grammar())),
      looks_ahead_(!plan.grammar().empty() && !shape_.names_tokens &&
                   shape_.copy_cost <= kMaxCopyCost) {
  if (reasoning_.has_budget()) close_ids_ = vocabulary.TokenizeMarker(reasoning_.close());
  for (const int32_t id : end_ids_) {
    if (llama_vocab_is_eog(vocabulary.get(), id)) library_end_ = id;
  }
}

absl::StatusOr<std::unique_ptr<ReplyGuide>> ReplyGuide::Make(const Vocabulary& vocabulary,
                                                             const wire::Plan& plan) {
  std::unique_ptr<ReplyGuide> guide(new ReplyGuide(vocabulary, plan));
  if (plan.grammar().empty()) return guide;

  guide->grammar_.reset(
      llama_sampler_init_grammar(vocabulary.get(), plan.grammar().c_str(), "root"));
  if (guide->grammar_) return guide;
  return WithFault(
      absl::InvalidArgumentError(
          "the grammar is not valid GBNF with a rule named root and no left recursion"),
      wire::FAULT_GRAMMAR);
}

std::string ReplyGuide::TextOf(int32_t id) const {
  return vocabulary_.Bytes(id, std::ranges::count(visible_ids_, id) > 0);
}

std::optional<int32_t> ReplyGuide::Forced() const {
  const int over = splitter_.tokens() - reasoning_.budget();
  if (splitter_.phase() != ReasoningSplitter::kReasoning || over < 0 ||
      over >= std::ssize(close_ids_))
    return std::nullopt;
  return close_ids_[over];
}

ReplyGuide::Verdict ReplyGuide::Judge(int32_t id) const {
  const ReasoningSplitter::Phase phase = splitter_.phase();
  const Verdict by_grammar = grammar_alive_ ? Verdict::kAskGrammar : Verdict::kNo;
  if (std::ranges::count(end_ids_, id) > 0)
    return phase == ReasoningSplitter::kReasoning ? Verdict::kYes : by_grammar;
  const std::string text = TextOf(id);
  // libllama would match a control token by its spelling, though it adds nothing to the reply.
  if (text.empty()) return phase == ReasoningSplitter::kReasoning ? Verdict::kYes : Verdict::kNo;
  if (phase == ReasoningSplitter::kAnswer) return by_grammar;

  ReasoningSplitter next = splitter_;
  const ReasoningSplitter::Parts parts = next.Push(text);
  // The grammar sees whole tokens only, so the answer cannot start in the middle of one.
  if (!parts.answer.empty()) {
    const bool whole = phase == ReasoningSplitter::kUndecided
                           ? parts.answer.size() == splitter_.held() + text.size()
                           : parts.answer == text;
    return whole && phase != ReasoningSplitter::kReasoning ? by_grammar : Verdict::kNo;
  }
  if (phase == ReasoningSplitter::kClosed)
    return gap_ + text.size() <= kMaxGap ? Verdict::kYes : Verdict::kNo;
  if (next.phase() != ReasoningSplitter::kUndecided) return Verdict::kYes;
  const bool padding = absl::StripAsciiWhitespace(text).empty() && next.held() > kMaxGap;
  return padding ? by_grammar : Verdict::kYes;
}

bool ReplyGuide::GrammarAllows(int32_t id) {
  llama_token_data token{std::ranges::count(end_ids_, id) > 0 ? library_end_ : id, 0, 0};
  if (token.id == LLAMA_TOKEN_NULL) return false;
  llama_token_data_array one{&token, 1, -1, false};
  llama_sampler_apply(grammar_.get(), &one);
  return token.logit == 0;
}

bool ReplyGuide::Allows(int32_t id) {
  const Verdict verdict = grammar_ ? Judge(id) : Verdict::kYes;
  return verdict == Verdict::kYes || (verdict == Verdict::kAskGrammar && GrammarAllows(id));
}

void ReplyGuide::Mask(std::span<float> scores) {
  std::vector<float> kept(scores.size(), -INFINITY);
  const auto keep = [&](int32_t id, bool allowed) { kept[id] = allowed ? scores[id] : -INFINITY; };
  const bool answering = splitter_.phase() == ReasoningSplitter::kAnswer;
  for (const llama_token id : vocabulary_.Tree().Allowed(grammar_.get(), !shape_.names_tokens))
    keep(id, answering ? grammar_alive_ : Judge(id) == Verdict::kAskGrammar);
  for (int32_t id = 0; !answering && id < std::ssize(scores); ++id) {
    if (Judge(id) == Verdict::kYes) keep(id, true);
  }
  for (const std::vector<int32_t>* special : {&end_ids_, &visible_ids_}) {
    for (const int32_t id : *special) keep(id, Allows(id));
  }
  std::ranges::copy(kept, scores.begin());
}

Draft ReplyGuide::Guess(size_t most, size_t left) {
  Draft draft;
  if (!looks_ahead_ || !grammar_alive_ || splitter_.phase() != ReasoningSplitter::kAnswer)
    return draft;
  if (guessed_.empty()) {
    // Look ahead at most `left` bytes, which the reply's remaining tokens are sure to cover.
    const std::string text =
        lookahead_.Next(grammar_.get(), vocabulary_.Tree(), std::min(left, kLookaheadBytes));
    try {
      if (!text.empty()) guessed_ = vocabulary_.SpellText(text);
    } catch (const std::exception&) {
      looks_ahead_ = false;
    }
  }
  // The last token is less likely, since it may merge with the free text that follows it.
  for (size_t i = 0; i < std::min(most, guessed_.size()); ++i)
    draft.Add(guessed_[i], hits_.get() * (i + 1 == guessed_.size() ? 0.7 : 1));
  return draft;
}

absl::Status ReplyGuide::Accept(int32_t id) {
  if (std::ranges::count(end_ids_, id) > 0) return absl::OkStatus();
  const std::string text = TextOf(id);
  const ReasoningSplitter::Phase before = splitter_.phase();
  splitter_.Push(text);
  const ReasoningSplitter::Phase phase = splitter_.phase();
  if (!grammar_) return absl::OkStatus();
  if (phase == ReasoningSplitter::kReasoning || phase == ReasoningSplitter::kClosed) {
    if (before == ReasoningSplitter::kClosed) gap_ += text.size();
    // The text so far could have begun either the answer or the reasoning marker. It was the
    // marker, so restart the grammar.
    if (before == ReasoningSplitter::kUndecided) llama_sampler_reset(grammar_.get());
    grammar_alive_ = true;
    return absl::OkStatus();
  }
  lookahead_.Read(text);
  if (!guessed_.empty()) {
    const bool hit = guessed_[0] == id;
    if (guessed_.size() > 1) hits_.Count(hit);
    guessed_.erase(guessed_.begin(), hit ? guessed_.begin() + 1 : guessed_.end());
  }
  grammar_alive_ = grammar_alive_ && GrammarAllows(id);
  try {
    if (grammar_alive_) llama_sampler_accept(grammar_.get(), id);
  } catch (const std::exception&) {
    grammar_alive_ = false;
  }
  if (grammar_alive_ || phase == ReasoningSplitter::kUndecided) return absl::OkStatus();
  return WithFault(absl::FailedPreconditionError("the reply does not fit the grammar"),
                   wire::FAULT_GRAMMAR);
}

}  // namespace drover
