// A chat or a completion: tokenize the prompt, generate, and pass the tokens through the pipeline.
#include <spdlog/spdlog.h>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "daemon/service/inference.h"
#include "daemon/service/plan.h"
#include "daemon/service/prompt_flow.h"
#include "daemon/service/text_request.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

class GenerateFlow final : public PromptFlow {
 public:
  GenerateFlow(const ServiceContext& service, GenerateRequest request, Work work, ReplySink sink)
      : PromptFlow(service, std::move(request), work, /*want_pieces=*/false),
        sink_(std::move(sink)),
        seed_given_(request_.chat.sampling().has_seed()) {
    if (!seed_given_)
      request_.chat.mutable_sampling()->set_seed(request_.continuation.choices().seed());
    if (continued()) finish_.set_resumes(request_.continuation.resumes() + 1);
  }

 private:
  bool continued() const { return request_.continuation.has_start(); }

  void OnPlaced(const std::string& device, bool resumed) override {
    Flow::OnPlaced(device, resumed);
    finish_.set_device(device);
    if (resumed) finish_.set_resumes(finish_.resumes() + 1);
    if (!pipeline_ || after_replay_.has_generate() || finish_.timings().has_queued()) return;
    last_sent_ = Elapsed();
    SetProtoDuration(last_sent_, *finish_.mutable_timings()->mutable_queued());
    if (sink_.on_silence) WatchSilence();
  }

  void WatchSilence() {
    const absl::Duration longest = service().settings.Get()->limits.stream_keepalive;
    if (Elapsed() - last_sent_ >= longest) {
      last_sent_ = Elapsed();
      sink_.on_silence();
    }
    service().loop.PostAfter(absl::ToChronoNanoseconds(last_sent_ + longest - Elapsed()),
                             [this, alive = weak_from_this()] {
                               if (const auto self = alive.lock(); self && !ended()) WatchSilence();
                             });
  }

  void OnPrompt(wire::TokenIds prompt, Prepared prepared) override {
    const absl::Status fits = CheckPromptFits(prompt.ids_size(), description());
    if (!fits.ok()) return End(WithParam(fits, TextField()));
    absl::StatusOr<wire::Plan> plan =
        MakePlan(request_.chat.sampling(), prompt.ids_size(), description(), format());
    if (!plan.ok()) return End(plan.status());
    const absl::Status same = CheckSamePrompt(request_.continuation, prompt.ids(), *plan);
    if (!same.ok()) return End(same);
    if (request_.continuable && description().can_resume())
      continuation_.emplace(request_, description(), prompt.ids());
    finish_.mutable_usage()->set_prompt_tokens(prompt.ids_size());
    plan->set_prompt_logprobs(request_.prompt_logprobs);
    prepared.rules.return_ids =
        request_.chat.return_token_ids() || (request_.ids_if_any && images_.size() == 0);
    if (prepared.rules.return_ids && !continued())
      unsent_.prompt_ids = IdsForClient(prompt.ids(), description());
    finish_.mutable_ignored()->Assign(prepared.ignored.begin(), prepared.ignored.end());
    StartPipeline(*plan, std::move(prepared.rules));
    plan->MergeFrom(prepared.guidance);
    wire::Command command;
    command.mutable_generate()->mutable_prompt()->Swap(prompt.mutable_ids());
    *command.mutable_generate()->mutable_plan() = *std::move(plan);
    if (continued()) return ReadEarlierReply(std::move(command));
    if (sink_.on_accepted) sink_.on_accepted();
    Run(std::move(command));
  }

  // Gets the text of the tokens that the client already has.
  void ReadEarlierReply(wire::Command generate) {
    *generate.mutable_generate()->mutable_reply() = request_.continuation.ids();
    after_replay_ = std::move(generate);
    wire::Command command;
    wire::Tokenize& call = *command.mutable_tokenize();
    for (const int32_t id : request_.continuation.ids()) call.add_pieces()->set_id(id);
    call.set_want_pieces(true);
    *call.mutable_visible()->mutable_ids() = plan_.visible_ids();
    Run(std::move(command));
  }

  void Replay(const wire::TokenIds& reply) {
    started_ = sent_ = true;
    finish_.mutable_usage()->set_cached_tokens(
        std::min(request_.continuation.start().cached_tokens(), finish_.usage().prompt_tokens()));
    if (sink_.on_accepted) sink_.on_accepted();
    RunPrepared([this, reply]() -> absl::StatusOr<wire::Command> {
      if (pipeline_ && continuation_)
        RETURN_IF_ERROR(continuation_->Replay(request_.continuation, reply, *pipeline_));
      return std::exchange(after_replay_, {});
    });
  }

  absl::StatusOr<wire::Command> PrepareWithoutIds() override {
    ASSIGN_OR_RETURN(
        TextRequest prepared,
        PrepareTextRequest(request_, seed_given_, model_settings(), description(), format()));
    LogPrompt(prepared.call.text());
    finish_.mutable_ignored()->Assign(prepared.ignored.begin(), prepared.ignored.end());
    finish_.mutable_usage()->set_prompt_tokens(wire::EstimateTokens(prepared.call.text().size()));
    finish_.mutable_usage()->set_estimated(true);
    StartPipeline(prepared.call.plan(), std::move(prepared.rules));
    if (sink_.on_accepted) sink_.on_accepted();
    wire::Command command;
    *command.mutable_generate() = std::move(prepared.call);
    return command;
  }

  void StartPipeline(wire::Plan plan, ReplyRules rules) {
    plan_ = std::move(plan);
    rules_ = std::move(rules);
    pipeline_.emplace(plan_, rules_);
  }

  void OnLaterReport(const wire::Report& report) override {
    if (report.has_tokenized()) return Replay(report.tokenized());
    if (pipeline_) OnProgress(*pipeline_, report);
  }

  void OnProgress(ReplyPipeline& pipeline, const wire::Report& report) {
    if (!std::exchange(started_, true)) {
      finish_.mutable_usage()->set_cached_tokens(
          std::min(report.progress().cached(), finish_.usage().prompt_tokens()));
      metrics().OnPrompt(head().model, finish_.usage().prompt_tokens(),
                         finish_.usage().cached_tokens());
      if (sink_.on_started) sink_.on_started(finish_.usage());
    }
    std::ranges::copy(report.progress().scored(), std::back_inserter(unsent_.prompt_logprobs));
    if (request_.prefill_only && !report.progress().tokens().empty()) {
      finish_.set_reason(v1::FINISH_REASON_LENGTH);
      return End(absl::OkStatus());
    }
    const int before = pipeline.tokens();
    for (const wire::Token& token : report.progress().tokens()) {
      if (pipeline.tokens() == request_.continuation.ids_size())
        SetProtoDuration(Elapsed(), *finish_.mutable_timings()->mutable_first_token());
      pipeline.Push(token, unsent_);
      if (continuation_) continuation_->OnToken(token.id());
    }
    Count(pipeline.tokens() - before, before == 0);
    if (const wire::Progress& step = report.progress(); step.drafted() > 0)
      metrics().OnDraft(head().model, step.drafted(), std::max(step.tokens_size() - 1, 0));
    if (pipeline.finished()) {
      if (!pipeline.status().ok()) return End(pipeline.status());
      pipeline.Describe(finish_);
      // Use the token counts from a vendor's server, unless our stop string ended the reply early.
      if (const wire::Progress& counts = report.progress();
          counts.prompt_tokens() > 0 && finish_.matched_stop().empty()) {
        v1::Usage& usage = *finish_.mutable_usage();
        usage.set_prompt_tokens(counts.prompt_tokens());
        usage.set_completion_tokens(counts.completion_tokens());
        usage.set_estimated(false);
      }
      return End(absl::OkStatus());
    }
    if (report.last())
      return End(Failure(Reason::kInternal, "the worker ended the reply for no reason"));
    if (!sink_.on_delta || unsent_.empty()) return;
    // A replay has no logprobs, so none may be left over for a later delta.
    if (request_.only_continuable_deltas && (!continuation_ || pipeline.holds_logprobs())) return;
    if (continuation_) continuation_->Complete(unsent_, finish_);
    sent_ = true;
    last_sent_ = Elapsed();
    if (!sink_.on_delta(std::exchange(unsent_, {}))) {
      End(Failure(Reason::kClientTooSlow,
                  "the client stopped reading, and its buffer is full (stream_buffer)"));
    }
  }

  void Count(int tokens, bool first) {
    if (tokens == 0) return;
    const absl::Duration now = Elapsed();
    metrics().OnTokens(head().model, tokens);
    if (first) {
      metrics().OnFirstToken(head().model, now);
    } else if (last_token_ > absl::ZeroDuration()) {
      metrics().OnTokenGap(head().model, (now - last_token_) / tokens);
    }
    last_token_ = now;
  }

  bool DiscardOutput() override {
    if (sent_) return false;
    after_replay_.Clear();
    if (pipeline_) pipeline_.emplace(plan_, rules_);
    unsent_ = {.prompt_ids = std::move(unsent_.prompt_ids)};
    started_ = false;
    return true;
  }

  void OnEnd(const absl::Status& status) override {
    if (!status.ok()) return sink_.on_end({}, status);
    finish_.set_model(head().model);
    finish_.set_seed(request_.chat.sampling().seed());
    SetProtoDuration(Elapsed(), *finish_.mutable_timings()->mutable_total());
    const v1::Usage& usage = finish_.usage();
    spdlog::info(
        "request {} done: model={} device={} finish={} prompt={} cached={} completion={} "
        "resumes={} time={}",
        head().id, head().model, finish_.device(),
        absl::AsciiStrToLower(
            absl::StripPrefix(v1::FinishReason_Name(finish_.reason()), "FINISH_REASON_")),
        usage.prompt_tokens(), usage.cached_tokens(), usage.completion_tokens(), finish_.resumes(),
        HumanDuration(Elapsed()));
    sink_.on_end(std::move(unsent_), std::move(finish_));
  }

  ReplySink sink_;
  bool seed_given_;
  wire::Plan plan_;
  ReplyRules rules_;
  std::optional<ReplyPipeline> pipeline_;  // Set once the prompt is tokenized.
  std::optional<ContinuationWriter> continuation_;
  wire::Command after_replay_;  // For a continued reply, until the pipeline has caught up.
  bool started_ = false;
  Delta unsent_;
  bool sent_ = false;
  absl::Duration last_sent_;
  absl::Duration last_token_;
  v1::Finish finish_;
};

}  // namespace

CancelHandle Generate(const ServiceContext& service, GenerateRequest request, ReplySink sink) {
  absl::Status checked = ApplyContinuation(request);
  if (checked.ok()) checked = CheckRequest(request);
  const Work work = WorkOf(request);
  return std::make_shared<GenerateFlow>(service, std::move(request), work, std::move(sink))
      ->Start(checked);
}

}  // namespace drover
