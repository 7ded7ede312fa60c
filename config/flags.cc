#include "config/flags.h"

#include <CLI/CLI.hpp>
#include <optional>

#include "config/engines.h"
#include "config/profile.h"
#include "config/reference.h"
#include "config/toml_file.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"
#include "proto/images.h"

namespace drover {
namespace {

constexpr const char* kFromFlag = "flag";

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
  bool print = false;
  bool json = false;
  std::optional<std::string> keys_file;
  std::optional<std::string> store;
  std::optional<std::string> log_level;
  std::optional<int> slots;
  std::optional<int> context;
  std::optional<std::string> kv_cache;
  std::optional<std::string> mmproj;
  std::optional<int> image_size;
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
  app.add_option("--context", flags.context,
                 "Tokens in each slot, up to each model's own limit (4096 to 16384, by memory)")
      ->check(CLI::Range(kMinContext, kMaxContext));
  app.add_option("--kv-cache", flags.kv_cache, "The type of the KV cache (f16)")
      ->transform(CLI::IsMember(KvCacheTypes(), CLI::ignore_case));
  app.add_option("--mmproj", flags.mmproj,
                 "The model's vision projector, or off (the one beside its file)")
      ->type_name("FILE");
  app.add_option("--image-size", flags.image_size,
                 "The size in pixels at which a model sees images (the model's own)")
      ->check(CLI::Range(kMinImageSize, kMaxImageSize));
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
  CLI::Option* print_flag = app.add_flag("--print-config", flags.print,
                                         "Only print every setting, and where it came from");
  app.add_flag("--json", flags.json, "For --print-config: print JSON")->needs(print_flag);
  app.add_flag("--allow-unauthenticated", flags.allow_unauthenticated,
               "Allow an address that other machines can reach, with no keys");
}

// The model that --runner or --server asks for.
absl::StatusOr<ModelSettings> VendorModel(const Flags& flags) {
  ModelSettings model{.engine = flags.runner ? "runner" : "server"};
  ASSIGN_OR_RETURN(model.profile,
                   LoadProfile(model.engine, flags.runner.value_or(flags.server.value_or(""))));
  const auto sets = [&](const char* key, bool given) {
    if (given) model.origins[absl::StrCat(model.engine, ".", key)] = kFromFlag;
    return given;
  };
  sets("profile", true);
  if (sets("command", !flags.command.empty()))
    model.profile.mutable_command()->Assign(flags.command.begin(), flags.command.end());
  if (sets("mode", flags.mode.has_value())) model.profile.set_oneshot(flags.mode == "oneshot");
  if (sets("concurrency", flags.server && flags.slots))
    model.profile.set_concurrency(flags.slots.value_or(1));
  return model;
}

template <typename Setting, typename Flag>
void Override(Setting& setting, const std::optional<Flag>& flag, const char* key,
              Origins& origins) {
  if (!flag) return;
  setting = *flag;
  origins[key] = kFromFlag;
}

std::optional<bool> IfSet(bool flag) { return flag ? std::optional(true) : std::nullopt; }

void ApplyResourceFlags(const Flags& flags, ModelSettings& model) {
  Override(model.slots, flags.slots, "slots", model.origins);
  Override(model.context, flags.context, "context", model.origins);
  Override(model.image_size, flags.image_size, "image_size", model.origins);
  model.context_is_limit |= flags.context.has_value();
  if (!TraitsOf(model.engine).runs_profiles)
    Override(model.kv_cache, flags.kv_cache, "kv_cache", model.origins);
}

absl::Status ApplyModelFlags(const Flags& flags, Settings& settings) {
  for (const std::string& source : flags.models) {
    settings.models.push_back(
        {.source = WithHubPrefix(source, "."), .origins = {{"source", kFromFlag}}});
  }
  if (flags.runner || flags.server) {
    ASSIGN_OR_RETURN(settings.models.emplace_back(), VendorModel(flags));
  } else if (!flags.command.empty()) {
    return Failure(Reason::kInvalidArgument,
                   "a command goes with --runner or --server, as in: --runner axera -- ./run.sh");
  }
  if (settings.models.empty() &&
      (flags.template_file || !flags.stops.empty() || flags.trim_role_markers)) {
    return Failure(Reason::kInvalidArgument,
                   "--chat-template, --stop and --trim-role-markers apply only to the models that "
                   "--model or the config file names, and there are none");
  }
  if (flags.mmproj) {
    if (settings.models.size() != 1 || TraitsOf(settings.models[0].engine).runs_profiles) {
      return Failure(Reason::kInvalidArgument,
                     "--mmproj goes with exactly one --model; for several, set `mmproj` in the "
                     "config file");
    }
    settings.models[0].mmproj = IsOff(*flags.mmproj)
                                    ? std::string(kNoProjector)
                                    : std::filesystem::absolute(*flags.mmproj).string();
    settings.models[0].origins["mmproj"] = kFromFlag;
  }
  ApplyResourceFlags(flags, settings.stored_models);
  for (ModelSettings& model : settings.models) {
    ApplyResourceFlags(flags, model);
    model.stop.insert(model.stop.end(), flags.stops.begin(), flags.stops.end());
    if (!flags.stops.empty()) model.origins["stop"] = kFromFlag;
    Override(model.trim_role_markers, IfSet(flags.trim_role_markers), "trim_role_markers",
             model.origins);
    if (flags.trace && TraitsOf(model.engine).runs_profiles) {
      model.profile.set_trace(true);
      model.origins[model.engine + ".trace"] = kFromFlag;
    }
    Override(model.chat_template_file, flags.template_file, "chat_template", model.origins);
    if (flags.template_file) {
      ASSIGN_OR_RETURN(model.chat_template, ReadConfigText(*flags.template_file));
    }
  }
  return absl::OkStatus();
}

void ApplyDaemonFlags(const Flags& flags, Settings& settings) {
  Origins& origins = settings.origins;
  Override(settings.grpc, flags.grpc, "grpc", origins);
  Override(settings.http, flags.http, "http", origins);
  Override(settings.keys_file, flags.keys_file, "keys_file", origins);
  Override(settings.store, flags.store, "store", origins);
  Override(settings.log_level, flags.log_level, "log_level", origins);
  Override(settings.allow_unauthenticated, IfSet(flags.allow_unauthenticated),
           "allow_unauthenticated", origins);
  settings.check_only = flags.check;
  if (flags.print) settings.print = flags.json ? Settings::Print::kJson : Settings::Print::kToml;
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
