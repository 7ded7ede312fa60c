#include "config/flags.h"

#include <CLI/CLI.hpp>
#include <optional>

#include "config/engines.h"
#include "config/profile.h"
#include "config/toml_file.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

// The command line as given. An absent flag leaves the config file's value unchanged.
struct Flags {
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
  std::vector<std::string> command;  // What follows "--".
};

void DeclareFlags(CLI::App& app, Flags& flags) {
  app.add_option("--model", flags.models,
                 "A GGUF file, a folder of safetensors, or hf:OWNER/REPO[:QUANT]; may be repeated")
      ->type_name("PATH_OR_REF")
      ->allow_extra_args(false);
  CLI::Option* runner_flag =
      app.add_option("--runner", flags.runner,
                     "Serve the vendor's program that follows --, with this profile")
          ->type_name("PROFILE");
  app.add_option("--server", flags.server, "The same for a vendor's server")
      ->type_name("PROFILE")
      ->excludes(runner_flag);
  app.add_option("--mode", flags.mode, "For --runner: one process, or one for each request")
      ->transform(CLI::IsMember({"persistent", "oneshot"}, CLI::ignore_case))
      ->needs(runner_flag);
  app.add_flag("--trace", flags.trace, "Log every byte to and from a vendor's program");
  app.add_option("--config", flags.config, "A TOML file of settings")->type_name("FILE");
  app.add_option("--grpc", flags.grpc,
                 absl::StrCat("HOST:PORT or unix:PATH to listen on (", kDefaultAddress, ")"))
      ->type_name("ADDR");
  app.add_option("--http", flags.http,
                 absl::StrCat("The same for the HTTP APIs, or off (", kDefaultHttpAddress, ")"))
      ->type_name("ADDR");
  app.add_option("--slots", flags.slots, "Requests that each model runs at once on a device (4)")
      ->check(CLI::Range(1, kMaxSlots));
  app.add_option("--context", flags.context, "Tokens in each slot (the model's own, up to 4096)")
      ->check(CLI::Range(kMinContext, kMaxContext));
  app.add_option("--chat-template", flags.template_file,
                 "A Jinja template, in place of the model's own")
      ->type_name("FILE");
  // Not a vector option, which would take "[a,b]" for two values.
  app.add_option_function<std::string>(
         "--stop", [&](const std::string& stop) { flags.stops.push_back(Unescaped(stop)); },
         "Ends every reply before this text, in which \\n is a line break; may be repeated")
      ->trigger_on_parse();
  app.add_flag("--trim-role-markers", flags.trim_role_markers,
               "Cuts a leaked \"Human:\" and the like from replies");
  app.add_option("--store", flags.store, "The folder for models (~/.local/share/drover)")
      ->type_name("DIR");
  app.add_option("--log-level", flags.log_level, "The minimum log level (info)")
      ->transform(CLI::IsMember(LogLevels(), CLI::ignore_case));
  app.add_option("--keys-file", flags.keys_file, "API keys, a line each: ROLE KEY")
      ->type_name("FILE");
  app.add_flag("--check", flags.check,
               "Only check the settings, keys, certificates and model files");
  app.add_flag("--allow-unauthenticated", flags.allow_unauthenticated,
               "Allow an address that other machines can reach, with no keys");
}

// The model that --runner or --server asks for.
absl::StatusOr<ModelSettings> VendorModel(const Flags& flags) {
  ModelSettings model{.engine = flags.runner ? "runner" : "server"};
  ASSIGN_OR_RETURN(model.profile,
                   LoadProfile(model.engine, flags.runner.value_or(flags.server.value_or(""))));
  if (!flags.command.empty())
    model.profile.mutable_command()->Assign(flags.command.begin(), flags.command.end());
  if (flags.mode) model.profile.set_oneshot(flags.mode == "oneshot");
  if (flags.server && flags.slots) model.profile.set_concurrency(*flags.slots);
  return model;
}

absl::Status ApplyModelFlags(const Flags& flags, Settings& settings) {
  for (const std::string& source : flags.models) settings.models.push_back({.source = source});
  if (flags.runner || flags.server) {
    ASSIGN_OR_RETURN(settings.models.emplace_back(), VendorModel(flags));
  } else if (!flags.command.empty()) {
    return Failure(Reason::kInvalidArgument,
                   "a command goes with --runner or --server, as in: --runner axera -- ./run.sh");
  }
  for (ModelSettings& model : settings.models) {
    model.slots = flags.slots.value_or(model.slots);
    model.context = flags.context.value_or(model.context);
    model.stop.insert(model.stop.end(), flags.stops.begin(), flags.stops.end());
    model.trim_role_markers |= flags.trim_role_markers;
    if (flags.trace && TraitsOf(model.engine).runs_profiles) model.profile.set_trace(true);
    if (flags.template_file) {
      ASSIGN_OR_RETURN(model.chat_template, ReadConfigText(*flags.template_file));
    }
  }
  return absl::OkStatus();
}

void ApplyDaemonFlags(const Flags& flags, Settings& settings) {
  settings.grpc = flags.grpc.value_or(settings.grpc);
  settings.http = flags.http.value_or(settings.http);
  settings.keys_file = flags.keys_file.value_or(settings.keys_file.string());
  settings.check_only = flags.check;
  settings.store = flags.store.value_or(settings.store.string());
  settings.log_level = flags.log_level.value_or(settings.log_level);
  settings.allow_unauthenticated |= flags.allow_unauthenticated;
}

absl::StatusOr<Settings> SettingsOf(const Flags& flags) {
  Settings settings;
  if (flags.config) {
    ASSIGN_OR_RETURN(settings, ReadConfigFile(*flags.config));
  }
  RETURN_IF_ERROR(ApplyModelFlags(flags, settings));
  ApplyDaemonFlags(flags, settings);
  if (const absl::Status status = CompleteSettings(settings); !status.ok())
    return flags.config ? WithContext(status, *flags.config) : status;
  return settings;
}

}  // namespace

absl::StatusOr<std::variant<Settings, HelpText>> ReadFlags(int argc, const char* const* argv) {
  Flags flags;
  CLI::App app("Serves language models over gRPC and HTTP, through supervised workers.", "droverd");
  app.set_version_flag("--version", "droverd " DROVER_VERSION);
  DeclareFlags(app, flags);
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
  if (literal != argv + argc) flags.command.assign(literal + 1, argv + argc);
  ASSIGN_OR_RETURN(Settings settings, SettingsOf(flags));
  return settings;
}

}  // namespace drover
