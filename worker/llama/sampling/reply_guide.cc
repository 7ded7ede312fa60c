#include "worker/llama/sampling/reply_guide.h"

#include <algorithm>
#include <cmath>

#include "worker/llama/grammar/gbnf.h"
#include "worker/loop/outbox.h"

namespace drover {
namespace {

constexpr size_t kLookaheadBytes = 96;

}  // namespace

ReplyGuide::ReplyGuide(const Vocabulary& vocabulary, const wire::Plan& plan)
    : vocabulary_(vocabulary),
      reasoning_(plan.reasoning()),
      end_ids_(plan.end_ids().begin(), plan.end_ids().end()),
      visible_ids_(plan.visible_ids().begin(), plan.visible_ids().end()),
      tracker_(reasoning_.open(), reasoning_.close(), reasoning_.opened()) {
  if (reasoning_.has_budget()) close_ids_ = vocabulary.TokenizeMarker(reasoning_.close());
}

absl::StatusOr<std::unique_ptr<ReplyGuide>> ReplyGuide::Make(const Vocabulary& vocabulary,
                                                             const wire::Plan& plan) {
  std::unique_ptr<ReplyGuide> guide(new ReplyGuide(vocabulary, plan));
  if (plan.grammar().empty()) return guide;

  absl::StatusOr<gbnf::Automaton> automaton = gbnf::Compile(
      plan.grammar(), std::bind_front(&Vocabulary::FindToken, &vocabulary), plan.frame());
  if (!automaton.ok()) return WithFault(automaton.status(), wire::FAULT_GRAMMAR);
  guide->grammar_ = std::make_unique<gbnf::Matcher>(*std::move(automaton));
  return guide;
}

std::string ReplyGuide::TextOf(int32_t id) const {
  return vocabulary_.Bytes(id, std::ranges::count(visible_ids_, id) > 0);
}

std::optional<int32_t> ReplyGuide::Forced() const {
  if (!tracker_.in_reasoning() || tracker_.tokens() < reasoning_.budget() ||
      closed_ == close_ids_.size())
    return std::nullopt;
  // The grammar refuses the marker in the middle of a character, which is then finished first.
  const int32_t id = close_ids_[closed_];
  return !grammar_ || grammar_->Allows(id, TextOf(id)) ? std::optional(id) : std::nullopt;
}

bool ReplyGuide::Allows(int32_t id) {
  if (!grammar_) return true;
  const bool ends = std::ranges::count(end_ids_, id) > 0;
  if (ends && grammar_->complete()) return true;
  // A control token adds nothing to the reply, so a grammar could be made to wait for ever. A
  // client's stop token may be ordinary text, which ends the reply where the grammar has it.
  const std::string text = TextOf(id);
  if (text.empty() || (ends && llama_vocab_is_eog(vocabulary_.get(), id))) return false;
  return grammar_->Allows(id, text);
}

absl::Status ReplyGuide::Mask(std::span<float> scores) {
  std::vector<float> kept(scores.size(), -INFINITY);
  const auto keep = [&](int32_t id, bool allowed) { kept[id] = allowed ? scores[id] : -INFINITY; };
  if (!grammar_->expects_token()) {
    vocabulary_.Tree().ForEachAllowed(
        grammar_->current(), gbnf::Matcher::kDead,
        [&](gbnf::Matcher::State state, char byte) { return grammar_->Next(state, byte); },
        [&](int32_t id) { keep(id, true); });
    for (const std::vector<int32_t>* special : {&end_ids_, &visible_ids_}) {
      for (const int32_t id : *special) keep(id, Allows(id));
    }
  } else {
    for (int32_t id = 0; id < std::ssize(scores); ++id) keep(id, Allows(id));
  }
  std::ranges::copy(kept, scores.begin());
  return GrammarStatus();
}

absl::Status ReplyGuide::GrammarStatus() const {
  return WithFault(grammar_->status(), wire::FAULT_GRAMMAR);
}

Draft ReplyGuide::Guess(size_t most, size_t left) {
  Draft draft;
  if (!grammar_ || !looks_ahead_) return draft;
  if (guessed_.empty()) {
    // Look ahead at most `left` bytes, which the reply's remaining tokens are sure to cover.
    const std::string text = lookahead_.Next(*grammar_, std::min(left, kLookaheadBytes));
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
  if (Forced() == id) ++closed_;
  tracker_.Push(text);
  if (!grammar_) return absl::OkStatus();
  lookahead_.Read(text);
  if (!guessed_.empty()) {
    const bool hit = guessed_[0] == id;
    if (guessed_.size() > 1) hits_.Count(hit);
    guessed_.erase(guessed_.begin(), hit ? guessed_.begin() + 1 : guessed_.end());
  }
  grammar_->Accept(id, text);
  if (!grammar_->status().ok()) return GrammarStatus();
  if (grammar_->current() != gbnf::Matcher::kDead) return absl::OkStatus();
  return WithFault(absl::FailedPreconditionError("the reply does not fit the grammar"),
                   wire::FAULT_GRAMMAR);
}

}  // namespace drover
