// The Decide request. Its probabilities come from the logits of a classifier's labels, or of the
// tokens (marks) that stand for the options in a chat model's multiple-choice prompt.
#include "absl/time/clock.h"
#include "daemon/chat/decide/choice_prompt.h"
#include "daemon/chat/decide/forward.h"
#include "daemon/chat/decide/questions.h"
#include "daemon/service/inference.h"
#include "daemon/service/plan.h"
#include "daemon/service/sequences.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

// Every question is prepared before the first is run, so that an invalid one wastes no compute. A
// chat model gets the questions one at a time, so the shared `state` text hits the prefix cache.
class DecideFlow final : public WholeFlow<v1::DecideResponse> {
 public:
  DecideFlow(const ServiceContext& service, RequestHead head, v1::DecideRequest request,
             const ImageNames& image_names, Done<v1::DecideResponse> done)
      : WholeFlow(std::move(done), service, std::move(head), Work::kDecide),
        request_(std::move(request)) {
    images_.TakeFrom(request_, image_names);
  }

 private:
  std::string_view TextField() const override { return "state"; }

  absl::StatusOr<wire::Command> Prepare() override {
    response_.Clear();
    outputs_.clear();
    prompts_.clear();
    choice_prompt_.reset();
    forwarded_.clear();
    wire::Command command;
    if (description().input() == wire::INPUT_BODY) {
      command.mutable_generate()->set_text(SystemOneBody(request_));
      return command;
    }
    if (description().output() != wire::OUTPUT_LABELS) {
      ASSIGN_OR_RETURN(*command.mutable_tokenize(),
                       choice_prompt_.emplace(chat_format(), absl::Now()).Candidates());
      return command;
    }
    const std::vector<std::string> labels(description().labels().begin(),
                                          description().labels().end());
    for (const v1::Question& question : request_.questions()) {
      const absl::StatusOr<std::vector<int>> indices = MatchLabels(question, labels);
      RETURN_IF_ERROR(OfQuestion(question, indices.status()));
      outputs_.push_back(*indices);
    }
    LogPrompt(request_.state());
    command.mutable_tokenize()->add_pieces()->set_text(request_.state());
    command.mutable_tokenize()->set_max_tokens(description().context());
    return command;
  }

  void OnResult(const wire::Report& report) override {
    if (report.has_tokenized()) {
      return RunPrepared([this, tokenized = report.tokenized()] {
        return choice_prompt_ ? NextPrompt(*choice_prompt_, tokenized) : ClassifyCommand(tokenized);
      });
    }
    if (description().input() == wire::INPUT_BODY) return OnForwarded(report);
    if (!report.last()) return;
    if (choice_prompt_) return OnMarks(report.progress());
    OnLabels(report.progress());
  }

  bool DiscardOutput() override {
    forwarded_.clear();
    return true;
  }

  void OnForwarded(const wire::Report& report) {
    for (const wire::Token& token : report.progress().tokens()) forwarded_ += token.text();
    if (!report.last()) return;
    absl::StatusOr<v1::DecideResponse> response = ReadSystemOne(request_, forwarded_);
    if (!response.ok()) return End(response.status());
    response_ = *std::move(response);
    Answer();
  }

  absl::StatusOr<wire::Command> ClassifyCommand(const wire::TokenIds& state) {
    const absl::StatusOr<wire::Sequence> sequence =
        MakeSequence(description(), state.ids(), std::nullopt, nullptr);
    if (!sequence.ok()) return WithParam(WithContext(sequence.status(), "state"), "state");
    response_.mutable_usage()->set_prompt_tokens(sequence->ids_size());
    wire::Command command;
    *command.mutable_encode()->add_sequences() = *sequence;
    return command;
  }

  void OnLabels(const wire::Progress& progress) {
    for (int i = 0; i < request_.questions_size(); ++i) {
      std::vector<float> logits;
      for (const int label : outputs_[i]) logits.push_back(progress.vectors(0).values(label));
      *response_.add_decisions() = DecisionOf(request_.questions(i), logits);
    }
    Answer();
  }

  // `tokenized` holds the candidate marks on the first call, and after that the prompt of the
  // latest question.
  absl::StatusOr<wire::Command> NextPrompt(ChoicePrompt& choice_prompt,
                                           const wire::TokenIds& tokenized) {
    if (outputs_.empty()) {
      choice_prompt.Learn(tokenized);
    } else {
      const v1::Question& asked = request_.questions(static_cast<int>(prompts_.size()));
      std::vector<int32_t>& ids =
          prompts_.emplace_back(tokenized.ids().begin(), tokenized.ids().end());
      if (LacksBos(description(), ids)) ids.insert(ids.begin(), description().bos_id());
      RETURN_IF_ERROR(OfQuestion(asked, CheckPromptFits(std::ssize(ids), description())));
    }
    if (std::ssize(prompts_) == request_.questions_size()) return ScoreCommand();
    const v1::Question& question = request_.questions(static_cast<int>(prompts_.size()));
    absl::StatusOr<ChoicePrompt::Asked> asked =
        choice_prompt.Ask(images_.size(), request_.state(), question);
    RETURN_IF_ERROR(OfQuestion(question, asked.status()));
    LogPrompt(asked->prompt.text);
    outputs_.push_back(std::move(asked->mark_ids));
    wire::Command command;
    ASSIGN_OR_RETURN(*command.mutable_tokenize(), images_.PiecesOf(asked->prompt));
    command.mutable_tokenize()->set_max_tokens(description().context());
    return command;
  }

  wire::Command ScoreCommand() const {
    const int next = response_.decisions_size();
    wire::Command command;
    command.mutable_generate()->mutable_prompt()->Assign(prompts_[next].begin(),
                                                         prompts_[next].end());
    wire::Plan& plan = *command.mutable_generate()->mutable_plan();
    plan.set_repeat_penalty(1);
    plan.set_max_tokens(1);
    plan.set_logprobs(true);
    plan.mutable_scored_ids()->Assign(outputs_[next].begin(), outputs_[next].end());
    return command;
  }

  void OnMarks(const wire::Progress& progress) {
    const int index = response_.decisions_size();
    if (progress.tokens_size() != 1 || progress.tokens(0).top_size() != std::ssize(outputs_[index]))
      return EndWithoutLogits();
    std::vector<float> logits;
    for (const wire::Token& mark : progress.tokens(0).top()) logits.push_back(mark.logprob());
    *response_.add_decisions() = DecisionOf(request_.questions(index), logits);
    v1::Usage& usage = *response_.mutable_usage();
    usage.set_prompt_tokens(usage.prompt_tokens() + static_cast<int>(prompts_[index].size()));
    usage.set_cached_tokens(usage.cached_tokens() + progress.cached());
    if (index + 1 < request_.questions_size()) return Run(ScoreCommand());
    Answer();
  }

  void EndWithoutLogits() { End(Failure(Reason::kInternal, "the worker gave the wrong logits")); }

  void Answer() {
    response_.set_request_id(head().id);
    response_.set_model(head().model);
    metrics().OnPrompt(head().model, response_.usage().prompt_tokens(),
                       response_.usage().cached_tokens());
    Succeed(std::move(response_));
  }

  v1::DecideRequest request_;
  std::optional<ChoicePrompt> choice_prompt_;  // For a chat model.
  // For each question: the ids of its marks, or the indices of a classifier's labels.
  std::vector<std::vector<int32_t>> outputs_;
  std::vector<std::vector<int32_t>> prompts_;
  std::string forwarded_;  // The response of a vendor's server.
  v1::DecideResponse response_;
};

}  // namespace

CancelHandle Decide(const ServiceContext& service, RequestHead head, v1::DecideRequest request,
                    const ImageNames& image_names, Done<v1::DecideResponse> done) {
  absl::Status checked = CheckQuestions(request);
  checked.Update(CheckImages(request, image_names));
  return std::make_shared<DecideFlow>(service, std::move(head), std::move(request), image_names,
                                      std::move(done))
      ->Start(checked);
}

}  // namespace drover
