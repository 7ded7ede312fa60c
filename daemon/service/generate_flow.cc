// A chat or a completion: tokenize the prompt, generate, and pass the tokens through the pipeline.
#include <spdlog/spdlog.h>

#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "daemon/service/inference.h"
#include "daemon/service/plan.h"
#include "status/failure.h"
#include "text/display.h"

namespace drover {
namespace {

class GenerateFlow final : public Flow {
 public:
  GenerateFlow(const Runtime& runtime, GenerateRequest request, ReplySink sink)
      : Flow(runtime, request.head, /*generates=*/true),
        request_(std::move(request)),
        sink_(std::move(sink)) {
    // 32 bits, so that it survives a client whose numbers are doubles.
    if (!request_.chat.sampling().has_seed())
      request_.chat.mutable_sampling()->set_seed(std::random_device()());
  }

 private:
  absl::StatusOr<wire::Command> Prepare(const wire::ModelDescription& /*model*/,
                                        const ChatFormat& format) override {
    return TokenizeCommand(request_, format, prepared_);
  }

  void OnPlaced(const std::string& device, bool resumed) override {
    finish_.set_device(device);
    if (resumed) finish_.set_resumes(finish_.resumes() + 1);
    if (pipeline_ && !finish_.timings().has_queued())
      SetProtoSpan(Elapsed(), *finish_.mutable_timings()->mutable_queued());
  }

  void OnReport(const wire::Report& report) override {
    if (pipeline_) return OnProgress(*pipeline_, report);
    const std::vector<int32_t> ids = PromptIds(request_, report);
    absl::StatusOr<wire::Plan> plan = MakePlan(
        request_.chat.sampling(), static_cast<int>(ids.size()), description(), chat_format());
    if (!plan.ok()) return End(plan.status());
    finish_.mutable_usage()->set_prompt_tokens(static_cast<int>(ids.size()));
    *plan->mutable_reasoning() = prepared_.prompt.reasoning;
    plan->set_grammar(prepared_.grammar);
    pipeline_.emplace(*plan, prepared_.rules);
    prepared_ = {};
    wire::Command command;
    command.mutable_generate()->mutable_prompt()->Assign(ids.begin(), ids.end());
    *command.mutable_generate()->mutable_plan() = *std::move(plan);
    Run(std::move(command));
  }

  void OnProgress(ReplyPipeline& pipeline, const wire::Report& report) {
    if (!std::exchange(started_, true)) {
      finish_.mutable_usage()->set_cached_tokens(
          std::min(report.progress().cached(), finish_.usage().prompt_tokens()));
    }
    for (const wire::Token& token : report.progress().tokens()) {
      if (pipeline.tokens() == 0)
        SetProtoSpan(Elapsed(), *finish_.mutable_timings()->mutable_first_token());
      pipeline.Push(token, unsent_);
    }
    if (pipeline.finished()) {
      pipeline.Describe(finish_);
      return End(absl::OkStatus());
    }
    if (report.last())
      return End(Failure(Reason::kInternal, "the worker ended the reply for no reason"));
    if (!sink_.on_delta || unsent_.empty()) return;
    sent_ = true;
    if (!sink_.on_delta(std::exchange(unsent_, {}))) {
      End(Failure(Reason::kClientTooSlow,
                  "the client stopped reading, and its buffer is full (stream_buffer)"));
    }
  }

  bool StartOver() override {
    if (sent_) return false;
    pipeline_.reset();
    unsent_ = {};
    started_ = false;
    return true;
  }

  void OnEnd(const absl::Status& status) override {
    if (!status.ok()) return sink_.on_end({}, status);
    finish_.set_model(head().model);
    finish_.set_seed(request_.chat.sampling().seed());
    SetProtoSpan(Elapsed(), *finish_.mutable_timings()->mutable_total());
    const v1::Usage& usage = finish_.usage();
    spdlog::info(
        "request {} done: model={} device={} finish={} prompt={} cached={} completion={} "
        "resumes={} time={}",
        head().id, head().model, finish_.device(),
        absl::AsciiStrToLower(
            absl::StripPrefix(v1::FinishReason_Name(finish_.reason()), "FINISH_REASON_")),
        usage.prompt_tokens(), usage.cached_tokens(), usage.completion_tokens(), finish_.resumes(),
        FormatSpan(Elapsed()));
    sink_.on_end(std::move(unsent_), std::move(finish_));
  }

  GenerateRequest request_;
  Prepared prepared_;
  ReplySink sink_;
  std::optional<ReplyPipeline> pipeline_;  // Set once the prompt is tokenized.
  bool started_ = false;
  Delta unsent_;
  bool sent_ = false;
  v1::Finish finish_;
};

}  // namespace

CancelHandle Generate(const Runtime& runtime, GenerateRequest request, ReplySink sink) {
  const absl::Status checked = CheckRequest(request);
  return std::make_shared<GenerateFlow>(runtime, std::move(request), std::move(sink))
      ->Start(checked);
}

}  // namespace drover
