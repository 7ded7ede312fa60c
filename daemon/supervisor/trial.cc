#include "daemon/supervisor/trial.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace drover {
namespace {

// A whole prefill chunk, and enough decoding for drafts.
constexpr int kPromptTokens = 256;
constexpr int kReplyTokens = 16;

// At least `bytes` of text, which needs no escaping in JSON.
std::string TrialText(size_t bytes) {
  std::string text = "Summarize this log in one sentence.";
  for (int hour = 0; text.size() < bytes; ++hour)
    absl::StrAppend(&text, " At ", hour % 24, ":00 the pump ran at ", 40 + hour * 7 % 50,
                    " percent.");
  return text;
}

wire::Generate& AddGenerate(const wire::ModelDescription& model, wire::Command& command) {
  wire::Generate& call = *command.mutable_generate();
  call.set_cache_scope("trial");
  call.set_loggable(true);
  wire::Plan& plan = *call.mutable_plan();
  plan.set_temperature(0.8F);
  plan.set_top_k(40);
  plan.set_top_p(0.95F);
  plan.set_repeat_penalty(1);
  plan.set_max_tokens(std::clamp(model.context() / 2, 1, kReplyTokens));
  return call;
}

}  // namespace

std::optional<wire::Command> NextTrialCommand(const ModelSettings& settings,
                                              const wire::ModelDescription& model,
                                              const wire::Report& last) {
  if (last.has_progress() || last.has_error() || model.output() == wire::OUTPUT_NOTHING)
    return std::nullopt;
  const int tokens = std::clamp(model.context() / 2, 1, kPromptTokens);
  wire::Command command;
  command.set_model(settings.name);
  if (last.has_tokenized()) {
    const auto& ids = last.tokenized().ids();
    (model.output() == wire::OUTPUT_UNSPECIFIED
         ? AddGenerate(model, command).mutable_prompt()
         : command.mutable_encode()->add_sequences()->mutable_ids())
        ->Assign(ids.begin(), ids.begin() + std::min(ids.size(), tokens));
  } else if (model.input() == wire::INPUT_UNSPECIFIED) {
    command.mutable_tokenize()->add_pieces()->set_text(
        TrialText(size_t{wire::kBytesPerToken} * tokens));
  } else {
    // An NPU's real context is often smaller than its profile says, so the text is shorter.
    const std::string text = TrialText(tokens);
    wire::Generate& call = AddGenerate(model, command);
    if (model.input() != wire::INPUT_BODY) {
      call.set_text(text);
    } else if (!settings.decide_only) {
      call.set_text(
          absl::StrCat(R"({"messages": [{"role": "user", "content": ")", text, R"("}]})"));
    } else {
      call.clear_plan();
      call.set_text(absl::StrCat(
          R"({"state": ")", text,
          R"(", "questions": {"ran": {"type": "noul", "instructions": "Did the pump run?"}}})"));
    }
  }
  return command;
}

}  // namespace drover
