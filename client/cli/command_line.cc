#include "client/cli/command_line.h"

#include <algorithm>

#include "client/cli/chat_flags.h"
#include "client/cli/files.h"
#include "client/cli/local.h"
#include "client/cli/runtime.h"
#include "lib/text/display.h"
#include "lib/text/nearest.h"

namespace drover::cli {
namespace {

constexpr std::string_view kReferenceForm = "[hf:]OWNER/REPO[@REVISION][:QUANT]";

}  // namespace

CommandLine::CommandLine() {
  app_.set_version_flag("--version", "drover " DROVER_VERSION);
  app_.require_subcommand(1);
  AddConnectionFlags(&app_);
  AddInferenceCommands();
  AddModelCommands();
  AddMonitoringCommands();
  AddWorkerCommands();
  AddLocalCommands();
  for (const char* name : {"render", "decide", "status", "top", "models", "list", "ps", "show",
                           "pull", "rm", "events", "crashes", "bench"})
    app_.get_subcommand(name)->add_flag("--json", json_, "Print JSON");
  for (const char* name : {"run", "chat"}) {
    CLI::App* command = app_.get_subcommand(name);
    command->add_flag("--json", chat_.json, "Print each part of the reply as a line of JSON");
    command->add_flag("--no-history", chat_.forget_history, "Do not save the lines that you type");
  }
}

CLI::App* CommandLine::AddConnectionFlags(CLI::App* command) {
  command
      ->add_option("--server", server_,
                   "HOST:PORT or unix:PATH ($DROVER_SERVER, or 127.0.0.1:50051)")
      ->type_name("ADDR")
      ->group("Connection");
  command->add_flag("--tls", credentials_.tls, "Use TLS, with the system's CA certificates")
      ->group("Connection");
  const auto add_file = [&](const char* flag, std::string& out, const char* help) {
    command
        ->add_option_function<std::string>(
            flag, [&out](const std::string& path) { out = ReadTextFile(path); }, help)
        ->type_name("FILE")
        ->group("Connection");
  };
  add_file("--api-key-file", credentials_.api_key,
           "A file with just the API key ($DROVER_API_KEY)");
  add_file("--ca", credentials_.trusted_certificates, "Use TLS, and trust these certificates");
  add_file("--cert", credentials_.certificate, "This client's certificate, for mutual TLS");
  add_file("--cert-key", credentials_.private_key, "Its private key");
  return command;
}

CLI::App* CommandLine::Add(const char* name, const char* help, const Action& action) {
  return AddConnectionFlags(
      app_.add_subcommand(name, help)->callback([this, action] { run_ = action; }));
}

void CommandLine::AddInferenceCommands() {
  CLI::App* run = Add("run", "Pull a model if necessary, and ask it",
                      [&](const Client& c) { return RunModel(c, subject_, chat_); });
  AddChatFlags(*run, chat_);
  run->remove_option(run->get_option("--model"));
  run->add_option("model", subject_, "A name from `drover list`, or " + std::string(kReferenceForm))
      ->required();
  run->usage("drover run [OPTIONS] MODEL [PROMPT...]");
  AddChatFlags(*Add("chat", "Ask a model", [&](const Client& c) { return Chat(c, chat_); }), chat_);
  CLI::App* render = Add("render", "Show the exact prompt and tokens that chat would use",
                         [&](const Client& c) { return Render(c, chat_, json_); });
  AddChatFlags(*render, chat_);
  render
      ->add_option_function<std::string>(
          "--against",
          [&](const std::string& path) { ReadMessageFile(path, chat_.against.emplace()); },
          "Show only where the prompt first differs from that of this ChatRequest")
      ->type_name("FILE");
  CLI::App* decide = Add("decide", "Answer a question about a text with probabilities",
                         [&](const Client& c) { return Decide(c, decision_, json_); });
  AddDecideFlags(*decide, decision_);
}

void CommandLine::AddModelCommands() {
  Add("list", "List the models in the store", [&](const Client& c) {
    return List(c, json_);
  })->alias("ls");
  Add("ps", "List the loaded models", [&](const Client& c) { return Loaded(c, json_); });
  Add("models", "List the models that requests can name",
      [&](const Client& c) { return Models(c, json_); });
  Add("show", "Show a model's facts and settings", [&](const Client& c) {
    return Show(c, subject_, json_);
  })->add_option("model", subject_, "Its name");
  Add("pull", "Download a model into the store, or update it",
      [&](const Client& c) { return Pull(c, subject_, json_); })
      ->add_option("model", subject_,
                   std::string(kReferenceForm) + ", its URL, or a stored model's name")
      ->required();
  Add("rm", "Delete a model from the store",
      [&](const Client& c) { return Remove(c, subject_, json_); })
      ->add_option("model", subject_,
                   "A name from `drover list`, or hf:OWNER/REPO for all its quantizations")
      ->required();
  Add("load", "Load a model, and keep it loaded", [&](const Client& c) {
    return Load(c, subject_);
  })->add_option("model", subject_, "Its name");
  Add("unload", "Unload a model; a request loads it again", [&](const Client& c) {
    return Unload(c, subject_);
  })->add_option("model", subject_, "Its name");
  Add("reload", "Apply the daemon's changed config file and keys", Reload);
}

void CommandLine::AddMonitoringCommands() {
  Add("status", "Show the workers; exits with 0 only if all are healthy",
      [&](const Client& c) { return Status(c, json_); });
  Add("top", "Show the workers and their token rates, live",
      [&](const Client& c) { return Top(c, absl::Seconds(interval_), json_); })
      ->add_option("--interval", interval_, "Seconds between updates (1)")
      ->check(CLI::Range(0.1, 3600.0));
  CLI::App* events = Add("events", "Show events as they happen",
                         [&](const Client& c) { return Events(c, recent_, json_); });
  events->add_option("--recent", recent_, "Start with this many past events (10)");
  CLI::App* crashes = Add("crashes", "Show recent crashes",
                          [&](const Client& c) { return Crashes(c, subject_, json_); });
  crashes->add_option("device", subject_, "Only this device's");
  CLI::App* bench = Add("bench", "Measure how fast the daemon answers",
                        [&](const Client& c) { return Bench(c, load_, json_); });
  AddBenchFlags(*bench, load_);
}

void CommandLine::AddWorkerCommands() {
  CLI::App* drain =
      Add("drain", "Let a worker finish its requests, and stop it",
          [&](const Client& c) { return ControlWorker(c, subject_, WorkerAction::kDrain, wait_); });
  CLI::App* restart =
      Add("restart", "Let a worker finish its requests, and replace it", [&](const Client& c) {
        return ControlWorker(c, subject_, now_ ? WorkerAction::kRestartNow : WorkerAction::kRestart,
                             wait_);
      });
  CLI::App* enable = Add("enable", "Undo a drain or a quarantine", [&](const Client& c) {
    return ControlWorker(c, subject_, WorkerAction::kEnable, wait_);
  });
  restart->add_flag("--now", now_, "Do not wait for its requests; they are resumed");
  for (CLI::App* command : {drain, restart, enable}) {
    command->add_option("device", subject_, "The device's name")->required();
    command->add_flag("--wait", wait_, "Return only when it is done");
  }
}

void CommandLine::AddLocalCommands() {
  app_.add_subcommand("devices", "List this machine's devices, and the config for each")
      ->callback([&] { run_ = [](const Client&) { return Devices(); }; });
  app_.add_subcommand("doctor", "Check this machine, or try a vendor's program")->callback([&] {
    run_ = [](const Client&) { return Doctor({}); };
  });

  AddRuntimeCommands(
      *app_.add_subcommand("runtime", "Install or remove another build of llama.cpp"), run_);
}

bool CommandLine::SuggestCommand() const {
  const std::vector<std::string> unknown = app_.remaining();
  if (unknown.empty() || unknown[0].starts_with('-')) return false;
  std::vector<std::string> names;
  for (const CLI::App* command : app_.get_subcommands({})) names.push_back(command->get_name());
  std::cerr << "drover: there is no command " << Quoted(unknown[0]);
  if (unknown[0] == "serve") {
    std::cerr << "; the daemon is a program of its own, droverd\n";
  } else {
    std::cerr << "; did you mean `drover " << Nearest(unknown[0], names)
              << "`? See drover --help\n";
  }
  return true;
}

ExitCode CommandLine::Run(int argc, char** argv) {
  // Everything after "--" is part of the prompt, even if it looks like a flag.
  char** const literal = std::find(argv, argv + argc, std::string_view("--"));
  try {
    app_.parse(static_cast<int>(literal - argv), argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0 && SuggestCommand()) return kUsage;
    if (argc == 1) std::cerr << app_.help();
    return app_.exit(error) == 0 ? kOk : kUsage;
  }
  std::vector<std::string>& words = app_.got_subcommand("decide") ? decision_.words : chat_.words;
  if (literal != argv + argc) words.insert(words.end(), literal + 1, argv + argc);
  return run_(Client(server_, credentials_));
}

}  // namespace drover::cli
