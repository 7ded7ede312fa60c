#include "client/cli/decide.h"

#include <iostream>
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/cli/chat_flags.h"
#include "client/cli/files.h"
#include "client/cli/output.h"
#include "lib/text/display.h"
#include "lib/text/utf8.h"

namespace drover::cli {
namespace {

void PrintDecision(const v1::Question& question, const v1::Decision& decision, bool with_id) {
  const bool yes_no = question.type() == v1::QUESTION_TYPE_YES_NO;
  const auto label = [&](int i) {
    return yes_no ? (i == 0 ? "yes" : "no") : Printable(question.options(i).label());
  };
  if (with_id) std::cout << Printable(question.id()) << ": ";
  const auto best = static_cast<int>(std::ranges::max_element(decision.probabilities()) -
                                     decision.probabilities().begin());
  std::cout << (question.type() == v1::QUESTION_TYPE_SCORE
                    ? absl::StrFormat("%.2f", decision.score())
                    : label(best))
            << '\n';
  for (int i = 0; i < decision.probabilities_size(); ++i)
    std::cout << absl::StrFormat("  %.4f  %s\n", decision.probabilities(i), label(i));
}

}  // namespace

void AddDecideFlags(CLI::App& command, DecideOptions& options) {
  command.allow_extras()->parse_complete_callback([&] { options.words = PromptWords(command); });
  command.usage("drover decide [OPTIONS] [STATE...]");
  command.footer(
      "With no STATE and no image, the state is read from stdin. With no options and no levels, "
      "the question is one of yes or no.");
  v1::Question& question = options.question;
  using Text = const std::string&;
  const auto add = [&](const char* flag, const char* type, const std::function<void(Text)>& set,
                       const char* help) {
    return command.add_option_function<std::string>(flag, set, help)
        ->trigger_on_parse()
        ->type_name(type);
  };
  const auto add_options = [&](const char* flag, v1::QuestionType type, const char* help) {
    return add(
        flag, "LABEL[=MEANING]",
        [&question, type](Text text) {
          const std::pair<std::string, std::string> halves =
              absl::StrSplit(text, absl::MaxSplits('=', 1));
          question.set_type(type);
          v1::Option& option = *question.add_options();
          option.set_label(ToValidUtf8(halves.first));
          option.set_description(ToValidUtf8(halves.second));
        },
        help);
  };
  command.add_option("-m,--model", options.model, "The model, if the daemon has several");
  add(
      "-q,--question", "TEXT",
      [&question](Text text) { question.set_instructions(ToValidUtf8(text)); }, "The question");
  AddImageFlag(command, options.images);
  CLI::Option* choices = add_options("-o,--option", v1::QUESTION_TYPE_CHOICE,
                                     "One of the answers to choose from; repeat it");
  add_options("-l,--level", v1::QUESTION_TYPE_SCORE,
              "One level of a scale, lowest first; repeat it")
      ->excludes(choices);
  add(
      "--request", "FILE", [&options](Text path) { ReadMessageFile(path, options.request); },
      "A DecideRequest as JSON, for several questions");
}

ExitCode Decide(const Client& client, const DecideOptions& options, bool json) {
  v1::DecideRequest request = options.request;
  if (!options.model.empty()) request.set_model(ToValidUtf8(options.model));
  request.mutable_images()->Add(options.images.begin(), options.images.end());
  if (options.question.ByteSizeLong() > 0) {
    v1::Question& question = *request.add_questions() = options.question;
    question.set_id("question");
    if (question.options().empty()) question.set_type(v1::QUESTION_TYPE_YES_NO);
  }
  if (request.questions().empty()) {
    std::cerr << "drover: there is no question; give --question, --option, --level or --request\n";
    return kUsage;
  }
  if (!options.words.empty()) {
    request.set_state(ToValidUtf8(absl::StrJoin(options.words, " ")));
  } else if (request.state().empty() && request.images().empty()) {
    const absl::StatusOr<std::string> input = ReadInput();
    if (!input.ok()) return Report(input.status());
    request.set_state(*input);
  }
  const auto response = client.Decide(request);
  if (!response.ok()) return Report(response.status());
  if (json) std::cout << ToJson(*response);
  for (int i = 0; !json && i < response->decisions_size(); ++i)
    PrintDecision(request.questions(i), response->decisions(i), request.questions_size() > 1);
  return kOk;
}

}  // namespace drover::cli
