#include "worker/llama/model.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "lib/errors/macros.h"

#include "worker/llama/base/library.h"
#include "worker/llama/base/preview.h"
#include "worker/llama/vision/image_batch.h"
#include "worker/loop/outbox.h"

namespace drover {
namespace {

template <typename TextOf>
wire::Token TokenOf(const Sample& sample, const TextOf& text_of) {
  const auto fill = [&](wire::Token& token, llama_token id, float logprob) {
    token.set_id(id);
    token.set_text(text_of(id));
    token.set_logprob(logprob);
  };
  wire::Token token;
  fill(token, sample.id, sample.logprob);
  for (const ScoredToken& other : sample.top) fill(*token.add_top(), other.id, other.score);
  return token;
}

}  // namespace

LlamaModel::LlamaModel(Parts parts, const Tuning& tuning, std::unique_ptr<ImageEncoder> images)
    : LoadedModel(std::move(parts)),
      cache_layout_(tuning.cache_layout),
      cache_(parts_.context.get(), parts_.slots, tuning.cache, tuning.on_cpu),
      scheduler_(cache_, parts_.slots, parts_.step_budget, tuning.draft_cost),
      images_(std::move(images)) {
  if (images_) image_scheduler_.emplace(cache_, scheduler_, *images_);
}

wire::ModelDescription LlamaModel::Describe() const {
  wire::ModelDescription description = LoadedModel::Describe();
  description.set_cache_layout(cache_layout_);
  DescribeGeneration(parts_.model.get(), description);
  if (images_) DescribeVision(description);
  return description;
}

absl::StatusOr<wire::TokenIds> LlamaModel::Tokenize(const wire::Tokenize& call) const {
  const wire::Image* image = wire::ImageOf(call);
  if (image == nullptr) return LoadedModel::Tokenize(call);
  if (!images_) return absl::InvalidArgumentError("the model has no vision projector");
  return images_->tokenizer().Tokenize(*image, call.cache_scope(), vocabulary_);
}

absl::Status LlamaModel::Probe() {
  const std::array<llama_token, 2> ids = {vocabulary_.size() / 2, vocabulary_.size() / 3};
  const int slot = cache_.Borrow(ids.size());
  batch_.Clear();
  const int last =
      batch_.Add(slot, cache_.Position(slot), ids, cache_.Position(slot) + ids.size() - 1);
  RETURN_IF_ERROR(Decode(batch_.get(), /*measure=*/!scheduler_.has_timing()).status());
  if (!cache_.DropUncommitted(slot)) return absl::InternalError("the cache cannot drop a probe");
  cache_.FinishDeferredCopies();
  Sequence greedy{};
  greedy.plan.set_repeat_penalty(1);
  return SampleAt(last, greedy).status();
}

absl::Status LlamaModel::Start(uint64_t id, const wire::Generate& call, SharedFd checkpoint) {
  std::vector<llama_token> ids(call.prompt().begin(), call.prompt().end());
  ids.insert(ids.end(), call.reply().begin(), call.reply().end());
  const auto known = [&](llama_token token) { return token >= 0 && token < vocabulary_.size(); };
  const auto in_prompt = [&](llama_token token) {
    return known(token) || (images_ && IsImageId(token) && !call.plan().prompt_logprobs());
  };
  if (call.prompt().empty() || call.reply_size() >= call.plan().max_tokens() ||
      call.plan().max_tokens() > parts_.context_size - call.prompt_size() ||
      !std::ranges::all_of(call.prompt(), in_prompt) || !std::ranges::all_of(call.reply(), known) ||
      !std::ranges::all_of(call.plan().scored_ids(), known) ||
      !std::ranges::all_of(call.plan().end_ids(), known) ||
      !std::ranges::all_of(call.plan().biases(), known, &wire::Bias::id)) {
    return absl::InvalidArgumentError("the request does not fit the model");
  }
  ASSIGN_OR_RETURN(std::unique_ptr<ReplyGuide> guide, ReplyGuide::Make(vocabulary_, call.plan()));
  const auto prompt_size = static_cast<size_t>(call.prompt_size());
  Starting starting{{id, 0, call.plan(), std::move(ids), prompt_size, std::move(guide),
                     NgramDrafter(prompt_size)},
                    call.cache_scope(),
                    prompt_size};
  starting.sequence.scored = call.scored();
  if (images_) {
    ASSIGN_OR_RETURN(starting.sequence.image_runs,
                     FindImageRuns(call, images_->tokenizer().image_size()));
  }
  if (checkpoint && !cache_layout_.empty() && call.checkpoint().layout() == cache_layout_)
    starting.offered = CheckpointFile{call.checkpoint(), std::move(checkpoint)};
  ASSIGN_OR_RETURN(const bool started, Continue(starting));
  if (!started) starting_.push_back(std::move(starting));
  return absl::OkStatus();
}

absl::StatusOr<bool> LlamaModel::Continue(Starting& call) {
  // Only a costly grammar or a disk takes longer than this, and it must not hold up the other
  // replies.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
  Sequence& sequence = call.sequence;
  while (call.replayed < sequence.ids.size()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    RETURN_IF_ERROR(sequence.guide->Accept(sequence.ids[call.replayed++]));
  }
  if (call.offered && !cache_.Needs(call.offered->info, sequence.CacheKey()))
    call.offered->file.reset();
  if (call.offered && call.offered->file) {
    std::optional<bool> valid;
    while (!(valid = call.verifier.Advance(*call.offered))) {
      if (std::chrono::steady_clock::now() > deadline) return false;
    }
    sequence.damaged_checkpoint = valid == false;
    if (sequence.damaged_checkpoint) call.offered.reset();
  }
  const std::optional<SlotCache::Taken> taken =
      cache_.Take(call.cache_scope, sequence.CacheKey(), call.offered ? &*call.offered : nullptr);
  if (!taken) return absl::ResourceExhaustedError("no slot is free");
  sequence.slot = taken->slot;
  sequence.damaged_checkpoint = sequence.damaged_checkpoint || taken->damaged_checkpoint;
  if (cache_.needs_rewind_points())
    sequence.rewind_points = RewindPointPlaces(std::span(sequence.ids).first(sequence.prompt_size),
                                               sequence.plan.turn_ids());
  sequences_.push_back(std::move(sequence));
  return true;
}

void LlamaModel::Cancel(uint64_t id) {
  starting_.remove_if([&](const Starting& call) { return call.sequence.id == id; });
  const auto sequence = std::ranges::find(sequences_, id, &Sequence::id);
  if (sequence == sequences_.end()) return;
  cache_.Free(sequence->slot);
  sequences_.erase(sequence);
}

absl::StatusOr<absl::Duration> LlamaModel::Decode(const llama_batch& batch, bool measure) {
  const auto start = std::chrono::steady_clock::now();
  RETURN_IF_ERROR(Run(batch));
  const absl::Duration time = absl::FromChrono(std::chrono::steady_clock::now() - start);
  if (measure) scheduler_.OnTimed(batch.n_tokens, time);
  return time;
}

void LlamaModel::PlanCheckpoint(Sequence& sequence, absl::Duration work) {
  const bool prefilling = scheduler_.UncachedTokens(sequence) > 0;
  sequence.unsaved_work += work;
  if (!prefilling && sequence.saved_at_start) {
    due_.push_back({sequence.slot, std::exchange(sequence.saved_at_start, std::nullopt)});
  } else if (due_.empty() &&
             pacer_.IsDue(cache_.Size(sequence.slot), sequence.unsaved_work, prefilling)) {
    // One in a step, so that the streams are not held up by several copies in a row.
    due_.push_back({sequence.slot, std::nullopt});
  }
}

bool LlamaModel::MakeCheckpoint(const DueCheckpoint& due) {
  const size_t size = cache_.Size(due.slot);
  const auto sequence = std::ranges::find(sequences_, due.slot, &Sequence::slot);
  if (sequence == sequences_.end() && cache_.IsSingleUse(due.slot)) return false;
  // Requests that share a new system prompt need only one checkpoint of it.
  if (due.saved_at_start &&
      !CheckpointPacer::IsDueAfterPrefill(
          size, size - std::max(*due.saved_at_start, cache_.CountSavedByOthers(due.slot))))
    return false;
  if (sequence != sequences_.end()) sequence->unsaved_work = absl::ZeroDuration();
  const auto start = std::chrono::steady_clock::now();
  if (!cache_.Checkpoint(due.slot, /*after_prefill=*/due.saved_at_start.has_value())) return false;
  pacer_.OnTimed(size, absl::FromChrono(std::chrono::steady_clock::now() - start));
  return true;
}

std::vector<CheckpointFile> LlamaModel::TakeCheckpoints(bool unloading) {
  for (bool made = false; !made && !due_.empty(); due_.pop_front())
    made = MakeCheckpoint(due_.front());
  if (unloading) cache_.CheckpointAll();
  std::vector<CheckpointFile> made = cache_.TakeCheckpoints();
  for (CheckpointFile& checkpoint : made) checkpoint.info.set_layout(cache_layout_);
  return made;
}

absl::StatusOr<std::span<const float>> LlamaModel::LogitsAt(int index) const {
  const float* logits = llama_get_logits_ith(parts_.context.get(), index);
  if (logits == nullptr) return absl::InternalError("the model gave no logits");
  return std::span(logits, vocabulary_.size());
}

absl::StatusOr<Sample> LlamaModel::SampleAt(int index, const Sequence& sequence) {
  ASSIGN_OR_RETURN(const std::span<const float> logits, LogitsAt(index));
  return sampler_.Choose(logits, sequence.plan, sequence.ids, sequence.prompt_size,
                         sequence.guide.get());
}

// Reports the logprobs of the prompt's tokens that the entry's logits predict.
absl::Status LlamaModel::ScorePrompt(const Scheduler::BatchEntry& entry, wire::Report& report) {
  Sequence& sequence = *entry.sequence;
  const size_t read = cache_.Size(sequence.slot);
  for (; sequence.scoring() && sequence.scored <= read; ++sequence.scored) {
    Sample sample{sequence.ids[sequence.scored]};
    if (sequence.scored > 0) {
      ASSIGN_OR_RETURN(const std::span<const float> logits,
                       LogitsAt(entry.logits_index - static_cast<int>(read - sequence.scored)));
      ASSIGN_OR_RETURN(sample, sampler_.Score(logits, sequence.plan, sample.id));
    }
    *report.mutable_progress()->add_scored() =
        TokenOf(sample, [&](llama_token id) { return vocabulary_.Bytes(id, /*special=*/true); });
  }
  return absl::OkStatus();
}

absl::Status LlamaModel::AddToken(Sequence& sequence, int logits_index, wire::Report& report) {
  ASSIGN_OR_RETURN(const Sample sample, SampleAt(logits_index, sequence));
  wire::Token token = TokenOf(sample, [&](llama_token id) { return sequence.guide->TextOf(id); });
  sequence.ids.push_back(sample.id);
  RETURN_IF_ERROR(sequence.guide->Accept(sample.id));
  *report.mutable_progress()->add_tokens() = std::move(token);
  report.set_last(std::ranges::count(sequence.plan.end_ids(), sample.id) > 0 ||
                  std::cmp_greater_equal(sequence.ids.size() - sequence.prompt_size,
                                         sequence.plan.max_tokens()));
  return absl::OkStatus();
}

// Samples the next token and verifies the draft. While the sampled token equals the draft token,
// the logits after that draft token are valid, and another token is sampled from them.
absl::Status LlamaModel::AddTokens(const Scheduler::BatchEntry& entry, wire::Report& report) {
  Sequence& sequence = *entry.sequence;
  absl::Status status = AddToken(sequence, entry.logits_index, report);
  int accepted = 0;
  for (const llama_token guess : entry.draft) {
    if (!status.ok() || report.last() || sequence.ids.back() != guess) break;
    cache_.Append(sequence.slot, {&guess, 1});
    status = AddToken(sequence, entry.logits_index + ++accepted, report);
  }
  report.mutable_progress()->set_drafted(static_cast<int>(entry.draft.size()));
  if (accepted < std::ssize(entry.draft) && !cache_.DropUncommitted(sequence.slot))
    return absl::InternalError("the cache cannot drop a draft; set the model's `draft` to false");
  return status;
}

absl::Status LlamaModel::Step(bool others_waiting, std::vector<wire::Report>& reports) {
  if (!starting_.empty()) {
    const uint64_t id = starting_.front().sequence.id;
    const absl::StatusOr<bool> started = Continue(starting_.front());
    if (!started.ok()) reports.push_back(ErrorReport(id, started.status()));
    starting_.splice(starting_.end(), starting_, starting_.begin());
    if (started.value_or(true)) starting_.pop_back();
  }
  if (sequences_.empty()) return absl::OkStatus();
  std::vector<Scheduler::BatchEntry> entries = scheduler_.Plan(sequences_, exact(), others_waiting);
  const auto start = std::chrono::steady_clock::now();
  RETURN_IF_ERROR(StepText(entries, reports));
  const absl::Duration text_time = absl::FromChrono(std::chrono::steady_clock::now() - start);
  const auto choice = image_scheduler_ ? image_scheduler_->Choose(sequences_) : std::nullopt;
  return choice ? StepImage(*choice, others_waiting || !entries.empty(), text_time, reports)
                : absl::OkStatus();
}

void LlamaModel::NoteCached(Sequence& sequence) const {
  if (sequence.cached) return;
  sequence.cached = cache_.Size(sequence.slot);
  sequence.saved_at_start = cache_.Saved(sequence.slot);
}

wire::Report LlamaModel::ProgressOf(Sequence& sequence) const {
  wire::Report report;
  report.set_id(sequence.id);
  wire::Progress& progress = *report.mutable_progress();
  progress.set_read(static_cast<int>(cache_.Size(sequence.slot)));
  progress.set_cached(static_cast<int>(sequence.cached.value_or(0)));
  progress.set_damaged_checkpoint(std::exchange(sequence.damaged_checkpoint, false));
  return report;
}

absl::Status LlamaModel::StepImage(const ImageScheduler::Choice& choice, bool others_waiting,
                                   absl::Duration text_time, std::vector<wire::Report>& reports) {
  Sequence& sequence = *choice.sequence;
  const auto start = std::chrono::steady_clock::now();
  if (sequence.embedding) {
    RETURN_IF_ERROR(PrefillImage(sequence, *choice.run, others_waiting));
    reports.push_back(ProgressOf(sequence));
  } else if (const auto encoded = images_->Step(*choice.run, others_waiting, text_time);
             encoded.ok()) {
    sequence.embedding = *encoded;
  } else {
    reports.push_back(ErrorReport(sequence.id, encoded.status()));
    Cancel(sequence.id);
    return absl::OkStatus();
  }
  // PlanCheckpoint() sees this at the next step of text, since a checkpoint needs whole runs.
  sequence.unsaved_work += absl::FromChrono(std::chrono::steady_clock::now() - start);
  return absl::OkStatus();
}

absl::Status LlamaModel::PrefillImage(Sequence& sequence, const ImageRun& run,
                                      bool others_waiting) {
  NoteCached(sequence);
  const size_t done = cache_.Size(sequence.slot);
  const bool bidirectional = sequence.embedding->bidirectional;
  const size_t count = std::min(
      run.end - done, bidirectional ? SIZE_MAX : scheduler_.ChunkSize(others_waiting ? 1 : 0, 1));
  const ImageBatch batch(*sequence.embedding, done - run.begin, count, sequence.slot,
                         cache_.Position(sequence.slot));
  llama_set_causal_attn(parts_.context.get(), !bidirectional);
  RETURN_IF_ERROR(Decode(batch.get(), /*measure=*/true).status());
  llama_set_causal_attn(parts_.context.get(), true);
  cache_.Append(sequence.slot, std::span(sequence.ids).subspan(done, count));
  if (done + count < run.end) return absl::OkStatus();
  sequence.embedding = nullptr;
  if (std::ranges::count(sequence.rewind_points, run.end) > 0) cache_.AddRewindPoint(sequence.slot);
  return absl::OkStatus();
}

absl::Status LlamaModel::StepText(std::vector<Scheduler::BatchEntry>& entries,
                                  std::vector<wire::Report>& reports) {
  if (entries.empty()) {
    cache_.FinishDeferredCopies();
    return absl::OkStatus();
  }
  const auto tokens_of = [&](const Scheduler::BatchEntry& entry) {
    return std::span(entry.sequence->ids).subspan(cache_.Size(entry.sequence->slot), entry.tokens);
  };
  batch_.Clear();
  bool reads_prompt = false;
  for (Scheduler::BatchEntry& entry : entries) {
    Sequence& sequence = *entry.sequence;
    NoteCached(sequence);
    const size_t position = cache_.Position(sequence.slot);
    entry.logits_index = batch_.Add(sequence.slot, position, tokens_of(entry),
                                    position + sequence.FirstLogits() - cache_.Size(sequence.slot));
    batch_.Add(sequence.slot, position + entry.tokens, entry.draft, /*logits_from=*/0);
    reads_prompt = reads_prompt || scheduler_.UncachedTokens(sequence) > 1;
  }
  ASSIGN_OR_RETURN(const absl::Duration time,
                   Decode(batch_.get(), /*measure=*/reads_prompt && !cache_.copies_wait()));
  cache_.FinishDeferredCopies();

  std::vector<uint64_t> ended;
  for (const Scheduler::BatchEntry& entry : entries) {
    Sequence& sequence = *entry.sequence;
    cache_.Append(sequence.slot, tokens_of(entry));
    if (std::ranges::count(sequence.rewind_points, cache_.Size(sequence.slot)) > 0)
      cache_.AddRewindPoint(sequence.slot);
    PlanCheckpoint(sequence, time * (entry.tokens + entry.draft.size()) / batch_.get().n_tokens);
    wire::Report& report = reports.emplace_back(ProgressOf(sequence));
    RETURN_IF_ERROR(ScorePrompt(entry, report));
    const absl::Status status =
        scheduler_.UncachedTokens(sequence) == 0 ? AddTokens(entry, report) : absl::OkStatus();
    if (absl::IsFailedPrecondition(status)) {
      // Send the error in a separate report, because the tokens before it may still complete a stop
      // string and so end the reply normally.
      reports.push_back(ErrorReport(sequence.id, status));
    } else {
      RETURN_IF_ERROR(status);
    }
    if (reports.back().last()) ended.push_back(sequence.id);
  }
  for (const uint64_t id : ended) Cancel(id);
  return absl::OkStatus();
}

}  // namespace drover
