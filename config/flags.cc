#include "config/flags.h"

#include <CLI/CLI.hpp>
#include <optional>

#include "config/profile.h"
#include "config/toml_file.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {

absl::StatusOr<std::variant<Settings, HelpText>> ReadFlags(int argc, const char* const* argv) {
  std::optional<std::string> config;
  std::vector<std::string> models;
  std::optional<std::string> grpc;
  std::optional<std::string> http;
  std::optional<std::string> runner;
  std::optional<std::string> server;
  std::optional<std::string> mode;
  bool trace = false;
  bool check = false;
  std::optional<std::string> keys_file;
  std::optional<std::string> store;
  std::optional<std::string> log_level;
  std::optional<int> slots;
  std::optional<int> context;
  std::optional<std::string> template_file;
  std::vector<std::string> stops;
  bool trim_role_markers = false;
  bool allow_unauthenticated = false;

  CLI::App app("Serves language models over gRPC and HTTP, through supervised workers.", "droverd");
  app.set_version_flag("--version", "droverd " DROVER_VERSION);
  app.add_option("--model", models,
                 "A GGUF file, a folder of safetensors, or hf:OWNER/REPO[:QUANT]; may be repeated")
      ->type_name("PATH_OR_REF")
      ->allow_extra_args(false);
  CLI::Option* runner_flag =
      app.add_option("--runner", runner,
                     "Serve the vendor's program that follows --, with this profile")
          ->type_name("PROFILE");
  app.add_option("--server", server, "The same for a vendor's server")
      ->type_name("PROFILE")
      ->excludes(runner_flag);
  app.add_option("--mode", mode, "For --runner: one process, or one for each request")
      ->transform(CLI::IsMember({"persistent", "oneshot"}, CLI::ignore_case))
      ->needs(runner_flag);
  app.add_flag("--trace", trace, "Log every byte to and from a vendor's program");
  app.add_option("--config", config, "A TOML file of settings")->type_name("FILE");
  app.add_option("--grpc", grpc,
                 absl::StrCat("HOST:PORT or unix:PATH to listen on (", kDefaultAddress, ")"))
      ->type_name("ADDR");
  app.add_option("--http", http,
                 absl::StrCat("The same for OpenAI clients, or off (", kDefaultHttpAddress, ")"))
      ->type_name("ADDR");
  app.add_option("--slots", slots, "Requests that each model runs at once on a device (4)")
      ->check(CLI::Range(1, kMaxSlots));
  app.add_option("--context", context, "Tokens in each slot (the model's own, up to 4096)")
      ->check(CLI::Range(kMinContext, kMaxContext));
  app.add_option("--chat-template", template_file, "A Jinja template, in place of the model's own")
      ->type_name("FILE");
  // Not a vector option, which would take "[a,b]" for two values.
  app.add_option_function<std::string>(
         "--stop", [&](const std::string& stop) { stops.push_back(Unescaped(stop)); },
         "Ends every reply before this text, in which \\n is a line break; may be repeated")
      ->trigger_on_parse();
  app.add_flag("--trim-role-markers", trim_role_markers,
               "Cuts a leaked \"Human:\" and the like from replies");
  app.add_option("--store", store, "The folder for models (~/.local/share/drover)")
      ->type_name("DIR");
  app.add_option("--log-level", log_level, "The least that is logged (info)")
      ->transform(CLI::IsMember(LogLevels(), CLI::ignore_case));
  app.add_option("--keys-file", keys_file, "API keys, a line each: ROLE KEY")->type_name("FILE");
  app.add_flag("--check", check, "Only check the settings, the keys and the certificates");
  app.add_flag("--allow-unauthenticated", allow_unauthenticated,
               "Allow an address that other machines can reach, with no keys");
  const char* const* const literal = std::find(argv, argv + argc, std::string_view("--"));
  try {
    app.parse(static_cast<int>(literal - argv), argv);
  } catch (const CLI::CallForHelp&) {
    return HelpText{app.help()};
  } catch (const CLI::CallForVersion&) {
    return HelpText{app.version() + "\n"};
  } catch (const CLI::ParseError& error) {
    return Failure(Reason::kInvalidArgument, error.what(), "; see droverd --help");
  }

  Settings settings;
  if (config) {
    ASSIGN_OR_RETURN(settings, ReadConfigFile(*config));
  }
  for (const std::string& source : models) settings.models.push_back({.source = source});
  const bool has_command = literal + 1 < argv + argc;
  if (has_command && !runner && !server) {
    return Failure(Reason::kInvalidArgument,
                   "a command goes with --runner or --server, as in: --runner axera -- ./run.sh");
  }
  if (runner || server) {
    ModelSettings& model =
        settings.models.emplace_back(ModelSettings{.engine = runner ? "runner" : "server"});
    ASSIGN_OR_RETURN(model.profile,
                     LoadProfile(model.engine, runner.value_or(server.value_or(""))));
    if (has_command) model.profile.mutable_command()->Assign(literal + 1, argv + argc);
    if (mode) model.profile.set_oneshot(mode == "oneshot");
    if (server && slots) model.profile.set_concurrency(*slots);
  }
  for (ModelSettings& model : settings.models) {
    model.slots = slots.value_or(model.slots);
    model.context = context.value_or(model.context);
    model.stop.insert(model.stop.end(), stops.begin(), stops.end());
    model.trim_role_markers |= trim_role_markers;
    if (trace && model.engine != "llama") model.profile.set_trace(true);
    if (template_file) {
      ASSIGN_OR_RETURN(model.chat_template, ReadConfigText(*template_file));
    }
  }
  settings.grpc = grpc.value_or(settings.grpc);
  settings.http = http.value_or(settings.http);
  settings.keys_file = keys_file.value_or(settings.keys_file.string());
  settings.check_only = check;
  settings.store = store.value_or(settings.store.string());
  settings.log_level = log_level.value_or(settings.log_level);
  settings.allow_unauthenticated |= allow_unauthenticated;
  if (const absl::Status status = CompleteSettings(settings); !status.ok()) {
    return config ? WithContext(status, *config) : status;
  }
  return settings;
}

}  // namespace drover
