// drover: the command line.
#include <CLI/CLI.hpp>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/cli/commands.h"
#include "text/utf8.h"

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
  add("--temperature", &v1::Sampling::set_temperature, "0 always takes the likeliest token (0.8)");
  add("--top-k", &v1::Sampling::set_top_k, "Keep this many tokens; 0 keeps all (40)");
  add("--top-p", &v1::Sampling::set_top_p, "Keep tokens up to this total probability (0.95)");
  add("--min-p", &v1::Sampling::set_min_p, "Drop tokens under this share of the best (0.05)");
  add("--repeat-penalty", &v1::Sampling::set_repeat_penalty, "Above 1 discourages repeats (1)");
  add("--repeat-window", &v1::Sampling::set_repeat_window,
      "Tokens that the repeat penalty sees (64)");
  add("--presence-penalty", &v1::Sampling::set_presence_penalty, "-2 to 2 (0)");
  add("--frequency-penalty", &v1::Sampling::set_frequency_penalty, "-2 to 2 (0)");
  add("--seed", &v1::Sampling::set_seed, "The same seed repeats a reply (random)");
  add("--max-tokens", &v1::Sampling::set_max_tokens, "The longest reply (the rest of the context)");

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
      [&sampling](const std::string& stop) { sampling.add_stop(ToValidUtf8(stop)); },
      "End the reply before this text; may be repeated");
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

// The prompt is what no option takes. As a positional option, "[a,b]" would be read as a list.
std::vector<std::string> PromptWords(const CLI::App& command) {
  std::vector<std::string> words = command.remaining();
  for (const std::string& word : words) {
    if (word.size() > 1 && word[0] == '-' && word.find_first_of(" \n") == std::string::npos)
      throw CLI::ExtrasError({word});
  }
  return words;
}

void AddChatFlags(CLI::App& command, ChatOptions& options) {
  command.allow_extras()->parse_complete_callback([&] { options.words = PromptWords(command); });
  command.usage("drover chat [OPTIONS] [PROMPT...]");
  command.footer("What is piped in follows the prompt. With neither, it holds a conversation.");
  command.add_option("-m,--model", options.model, "The model, if the daemon has several");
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
  AddSamplingFlags(command, options.sampling);
}

int Main(int argc, char** argv) {
  CLI::App app("Talks to a Drover daemon.", "drover");
  app.set_version_flag("--version", "drover " DROVER_VERSION);
  app.require_subcommand(1);
  std::string server;
  const auto with_server = [&](CLI::App* command) {
    command
        ->add_option("--server", server,
                     "HOST:PORT or unix:PATH ($DROVER_SERVER, or 127.0.0.1:50051)")
        ->type_name("ADDR");
    return command;
  };
  with_server(&app);

  std::function<ExitCode(const Client&)> run;
  const auto add = [&](const char* name, const char* help, const decltype(run)& action) {
    return with_server(app.add_subcommand(name, help)->callback([&run, action] { run = action; }));
  };
  ChatOptions chat;
  std::string subject;
  bool json = false;
  bool wait = false;
  bool now = false;
  uint32_t recent = 10;
  double interval = 1;

  AddChatFlags(*add("chat", "Ask a model", [&](const Client& c) { return Chat(c, chat); }), chat);
  CLI::App* status = add("status", "Show the workers; exits with 0 only if all are healthy",
                         [&](const Client& c) { return Status(c, json); });
  CLI::App* models =
      add("models", "List the models", [&](const Client& c) { return Models(c, json); });
  add("pull", "Have the daemon download a model into its store",
      [&](const Client& c) { return Pull(c, subject); })
      ->add_option("reference", subject, "hf:OWNER/REPO[:QUANT]")
      ->required();
  add("top", "Show the workers, live",
      [&](const Client& c) { return Top(c, absl::Seconds(interval)); })
      ->add_option("--interval", interval, "Seconds between updates (1)")
      ->check(CLI::Range(0.1, 3600.0));
  CLI::App* events = add("events", "Show events as they happen",
                         [&](const Client& c) { return Events(c, recent, json); });
  events->add_option("--recent", recent, "Start with this many past events (10)");
  CLI::App* crashes = add("crashes", "Show recent crashes",
                          [&](const Client& c) { return Crashes(c, subject, json); });
  crashes->add_option("device", subject, "Only this device's");
  for (CLI::App* command : {status, models, events, crashes})
    command->add_flag("--json", json, "Print JSON");

  CLI::App* drain =
      add("drain", "Let a worker finish its requests, and stop it",
          [&](const Client& c) { return OrderWorker(c, subject, Order::kDrain, wait); });
  CLI::App* restart =
      add("restart", "Let a worker finish its requests, and replace it", [&](const Client& c) {
        return OrderWorker(c, subject, now ? Order::kRestartNow : Order::kRestart, wait);
      });
  CLI::App* enable = add("enable", "Undo a drain or a quarantine", [&](const Client& c) {
    return OrderWorker(c, subject, Order::kEnable, wait);
  });
  restart->add_flag("--now", now, "Do not wait for its requests; they are resumed");
  for (CLI::App* command : {drain, restart, enable}) {
    command->add_option("device", subject, "The device's name")->required();
    command->add_flag("--wait", wait, "Return only when it is done");
  }

  // What follows "--" is prompt, whatever it looks like.
  char** const literal = std::find(argv, argv + argc, std::string_view("--"));
  try {
    app.parse(static_cast<int>(literal - argv), argv);
  } catch (const CLI::ParseError& error) {
    if (argc == 1) std::cerr << app.help();
    return app.exit(error) == 0 ? kOk : kUsage;
  }
  if (literal != argv + argc) chat.words.insert(chat.words.end(), literal + 1, argv + argc);
  return run(Client(server));
}

}  // namespace
}  // namespace drover::cli

int main(int argc, char** argv) { return drover::cli::Main(argc, argv); }
