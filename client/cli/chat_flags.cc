#include "client/cli/chat_flags.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

#include "client/cli/files.h"
#include "lib/text/display.h"
#include "lib/text/utf8.h"

namespace drover::cli {
namespace {

void AddSamplingFlags(CLI::App& command, v1::Sampling& sampling) {
  const auto add = [&]<typename T>(const char* flag, void (v1::Sampling::*set)(T),
                                   const char* help) {
    command
        .add_option_function<T>(
            flag, [&sampling, set](T value) { (sampling.*set)(value); }, help)
        ->group("Sampling");
  };
  add("--temperature", &v1::Sampling::set_temperature, "0 always takes the likeliest token");
  add("--top-k", &v1::Sampling::set_top_k, "Keep this many tokens; 0 keeps all");
  add("--top-p", &v1::Sampling::set_top_p, "Keep tokens up to this total probability");
  add("--min-p", &v1::Sampling::set_min_p, "Drop tokens under this share of the best");
  add("--repeat-penalty", &v1::Sampling::set_repeat_penalty, "Above 1 discourages repeats");
  add("--repeat-window", &v1::Sampling::set_repeat_window, "Tokens that the repeat penalty sees");
  add("--presence-penalty", &v1::Sampling::set_presence_penalty, "-2 to 2");
  add("--frequency-penalty", &v1::Sampling::set_frequency_penalty, "-2 to 2");
  add("--seed", &v1::Sampling::set_seed, "The same seed repeats a reply (random)");
  add("--max-tokens", &v1::Sampling::set_max_tokens, "The longest reply");

  const auto add_list = [&](const char* flag, const char* type,
                            const std::function<void(const std::string&)>& each, const char* help) {
    // Not a vector option, which would take "[a,b]" for two values.
    command.add_option_function<std::string>(flag, each, help)
        ->trigger_on_parse()
        ->type_name(type)
        ->group("Sampling");
  };
  add_list(
      "--stop", "TEXT",
      [&sampling](const std::string& stop) { sampling.add_stop(ToValidUtf8(Unescaped(stop))); },
      "End the reply before this text, in which \\n is a line break; may be repeated");
  add_list(
      "--logit-bias", "ID=BIAS",
      [&sampling](const std::string& text) {
        const std::pair<std::string, std::string> halves =
            absl::StrSplit(text, absl::MaxSplits('=', 1));
        int id = 0;
        double bias = 0;
        if (!absl::SimpleAtoi(halves.first, &id) || !absl::SimpleAtod(halves.second, &bias)) {
          throw CLI::ValidationError("--logit-bias", text + " is not ID=BIAS, such as 1234=-100");
        }
        (*sampling.mutable_logit_bias())[id] = bias;
      },
      "Add -100 to 100 to a token's logit; may be repeated");
}

void AddRequestFlags(CLI::App& command, v1::StreamChatRequest& request) {
  using Text = const std::string&;
  const auto add = [&](const char* flag, const char* type, const std::function<void(Text)>& set,
                       const char* help) {
    command.add_option_function<std::string>(flag, set, help)->type_name(type);
  };
  // Declared first, so that the other flags override it.
  add(
      "--request", "FILE",
      [&request](Text path) {
        v1::StreamChatRequest read;
        ReadMessageFile(path, read);
        // --stop and --logit-bias are applied during parsing, so their values are already in
        // `request`. They take precedence over the file's.
        if (!request.sampling().stop().empty()) read.mutable_sampling()->clear_stop();
        for (const auto& bias : request.sampling().logit_bias())
          read.mutable_sampling()->mutable_logit_bias()->erase(bias.first);
        request.MergeFrom(read);
      },
      "A ChatRequest as JSON, for several turns or tools");
  add(
      "-m,--model", "NAME", [&request](Text name) { request.set_model(ToValidUtf8(name)); },
      "The model, if the daemon has several");
  command.add_flag_callback(
      "--json-object", [&request] { request.mutable_response_format()->set_json_object(true); },
      "Answer with a JSON object");
  add(
      "--json-schema", "FILE",
      [&request](Text path) {
        request.mutable_response_format()->set_json_schema(ReadTextFile(path));
      },
      "Answer with JSON that fits this schema");
  add(
      "--grammar", "FILE",
      [&request](Text path) { request.mutable_response_format()->set_grammar(ReadTextFile(path)); },
      "Answer within this GBNF grammar");
  command.add_option_function<int>(
      "--priority", [&request](int priority) { request.set_priority(priority); },
      "Lower is more urgent (0)");
  add(
      "--template-arguments", "JSON",
      [&request](Text json) { request.set_template_arguments(ToValidUtf8(json)); },
      "More variables for the chat template");
  command.add_option_function<int>(
      "--reasoning-budget", [&request](int tokens) { request.set_reasoning_budget(tokens); },
      "The most tokens of reasoning; 0 skips it");
}

}  // namespace

// The prompt is not a positional option, because CLI11 would parse "[a,b]" as a list.
std::vector<std::string> PromptWords(const CLI::App& command) {
  std::vector<std::string> words = command.remaining();
  for (const std::string& word : words) {
    if (word.size() > 1 && word[0] == '-' && word.find_first_of(" \n") == std::string::npos)
      throw CLI::ExtrasError({word});
  }
  return words;
}

void AddImageFlag(CLI::App& command, std::vector<v1::Image>& images) {
  command
      .add_option_function<std::string>(
          "-i,--image",
          [&images](const std::string& path) { images.push_back(ReadImageFile(path)); },
          "A JPEG, PNG, WebP or GIF file for a vision model; may be repeated")
      ->trigger_on_parse()
      ->type_name("FILE");
}

void AddChatFlags(CLI::App& command, ChatOptions& options) {
  command.allow_extras()->parse_complete_callback([&] { options.words = PromptWords(command); });
  command.usage("drover " + command.get_name() + " [OPTIONS] [PROMPT...]");
  command.footer(
      "What is piped in follows the prompt. With neither, it holds a conversation.\n"
      "`drover show` has the defaults of the sampling settings.");
  AddRequestFlags(command, options.request);
  AddImageFlag(command, options.images);
  command.add_option("--system", options.system, "A system message");
  command.add_option("--request-id", options.call.request_id,
                     "The request's id in the daemon's log");
  command
      .add_option_function<double>(
          "--timeout",
          [&options](double seconds) { options.call.timeout = absl::Seconds(seconds); },
          "Give up after this many seconds")
      ->check(CLI::Range(0.001, 1e7));
  command.add_flag("--stats", options.stats, "Print token counts and timings on stderr");
  AddSamplingFlags(command, *options.request.mutable_sampling());
}

}  // namespace drover::cli
