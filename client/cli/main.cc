// drover: the command line.
#include <algorithm>

#include "client/cli/bench.h"
#include "client/cli/chat_flags.h"
#include "client/cli/commands.h"
#include "client/cli/decide.h"
#include "client/cli/files.h"
#include "client/cli/local.h"
#include "client/cli/runtime.h"

namespace drover::cli {
namespace {

int Main(int argc, char** argv) {
  // Its flags are droverd's, and are read by the same code.
  if (argc > 1 && argv[1] == std::string_view("doctor")) return Doctor({argv + 2, argv + argc});
  CLI::App app("Talks to a Drover daemon.", "drover");
  app.set_version_flag("--version", "drover " DROVER_VERSION);
  app.require_subcommand(1);
  std::string server;
  Credentials credentials;
  const auto with_server = [&](CLI::App* command) {
    command
        ->add_option("--server", server,
                     "HOST:PORT or unix:PATH ($DROVER_SERVER, or 127.0.0.1:50051)")
        ->type_name("ADDR")
        ->group("Connection");
    command->add_flag("--tls", credentials.tls, "Use TLS, and trust what the system does")
        ->group("Connection");
    const auto add_file = [&](const char* flag, std::string& out, const char* help) {
      command
          ->add_option_function<std::string>(
              flag, [&out](const std::string& path) { out = ReadTextFile(path); }, help)
          ->type_name("FILE")
          ->group("Connection");
    };
    add_file("--api-key-file", credentials.api_key,
             "A file with just the API key ($DROVER_API_KEY)");
    add_file("--ca", credentials.trusted_certificates, "Use TLS, and trust these certificates");
    add_file("--cert", credentials.certificate, "This client's certificate, for mutual TLS");
    add_file("--cert-key", credentials.private_key, "Its private key");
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
  CLI::App* render = add("render", "Show the exact prompt and tokens that chat would use",
                         [&](const Client& c) { return Render(c, chat, json); });
  AddChatFlags(*render, chat);
  render
      ->add_option_function<std::string>(
          "--against",
          [&](const std::string& path) { ReadMessageFile(path, chat.against.emplace()); },
          "Show only where the prompt first differs from that of this ChatRequest")
      ->type_name("FILE");
  DecideOptions decision;
  CLI::App* decide = add("decide", "Answer a question about a text with probabilities",
                         [&](const Client& c) { return Decide(c, decision, json); });
  AddDecideFlags(*decide, decision);
  CLI::App* status = add("status", "Show the workers; exits with 0 only if all are healthy",
                         [&](const Client& c) { return Status(c, json); });
  CLI::App* models =
      add("models", "List the models", [&](const Client& c) { return Models(c, json); });
  add("pull", "Have the daemon download a model into its store",
      [&](const Client& c) { return Pull(c, subject); })
      ->add_option("reference", subject, "hf:OWNER/REPO[:QUANT]")
      ->required();
  add("rm", "Delete a model from the daemon's store",
      [&](const Client& c) { return Remove(c, subject); })
      ->add_option("reference", subject, "hf:OWNER/REPO[:QUANT]")
      ->required();
  add("load", "Load a model, and keep it loaded", [&](const Client& c) {
    return Load(c, subject);
  })->add_option("model", subject, "Its name");
  add("unload", "Unload a model; a request loads it again", [&](const Client& c) {
    return Unload(c, subject);
  })->add_option("model", subject, "Its name");
  add("reload", "Apply the daemon's changed config file and keys", Reload);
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
  BenchOptions load;
  CLI::App* bench = add("bench", "Measure how fast the daemon answers",
                        [&](const Client& c) { return Bench(c, load, json); });
  AddBenchFlags(*bench, load);
  for (CLI::App* command : {render, decide, status, models, events, crashes, bench})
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

  app.add_subcommand("devices", "List this machine's devices, and the config for each")
      ->callback([&] { run = [](const Client&) { return Devices(); }; });
  app.add_subcommand("doctor", "Check this machine, or try a vendor's program")->callback([&] {
    run = [](const Client&) { return Doctor({}); };
  });

  AddRuntimeCommands(*app.add_subcommand("runtime", "Install or remove another build of llama.cpp"),
                     run);

  // What follows "--" is prompt, whatever it looks like.
  char** const literal = std::find(argv, argv + argc, std::string_view("--"));
  try {
    app.parse(static_cast<int>(literal - argv), argv);
  } catch (const CLI::ParseError& error) {
    if (argc == 1) std::cerr << app.help();
    return app.exit(error) == 0 ? kOk : kUsage;
  }
  std::vector<std::string>& words = decide->parsed() ? decision.words : chat.words;
  if (literal != argv + argc) words.insert(words.end(), literal + 1, argv + argc);
  return run(Client(server, credentials));
}

}  // namespace
}  // namespace drover::cli

int main(int argc, char** argv) { return drover::cli::Main(argc, argv); }
