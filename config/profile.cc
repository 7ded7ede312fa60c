#include "config/profile.h"

#include <algorithm>
#include <map>
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "config/table_reader.h"
#include "config/toml_file.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

using Strings = google::protobuf::RepeatedPtrField<std::string>;

// Keyed by "ENGINE/NAME".
const std::map<std::string, std::string_view>& ShippedProfiles() {
  static const std::map<std::string, std::string_view> profiles = {
#include "shipped_profiles.inc"
  };
  return profiles;
}

const std::vector<std::string>& SamplingNames() {
  static const std::vector<std::string> names = {
      "temperature",       "top_k", "top_p", "min_p", "repeat_penalty", "presence_penalty",
      "frequency_penalty", "seed"};
  return names;
}

wire::Profile DefaultProfile(const std::string& engine) {
  wire::Profile profile;
  profile.set_name(engine);
  profile.set_context(4096);
  profile.set_start_timeout(240'000);
  profile.set_first_byte_timeout(30'000);
  profile.set_first_byte_per_token(200);
  profile.set_byte_timeout(30'000);
  profile.set_cancel_timeout(engine == "server" ? 600'000 : 30'000);
  profile.set_quit_timeout(3000);
  profile.set_start_interval(1000);
  profile.set_newline(" ");
  profile.set_concurrency(1);
  profile.set_cancel(engine == "server" ? "disconnect" : "wait");
  if (engine == "server") {
    profile.add_sampling("temperature");
    profile.add_sampling("top_p");
  }
  return profile;
}

const Strings& ArgumentsOf(const wire::Profile& profile) {
  return profile.oneshot() ? profile.oneshot_arguments() : profile.persistent_arguments();
}

// Reads TOML keys into a profile, overriding its current values.
class ProfileReader {
 public:
  ProfileReader(TableReader& in, wire::Profile& profile) : in_(in), out_(profile) {}

  void Read(const std::string& engine) {
    Command("command", *out_.mutable_command());
    std::filesystem::path folder = out_.folder();
    in_.Path("folder", folder);
    out_.set_folder(folder.string());
    List("environment", *out_.mutable_environment());
    for (const std::string& entry : out_.environment()) {
      if (entry.find('=') == 0 || !absl::StrContains(entry, '='))
        Refuse("environment", Quoted(entry) + " must be NAME=value");
    }
    if (in_.Has("helper")) out_.clear_helpers();
    in_.Tables("helper", [&](TableReader& part) {
      ProfileReader(part, out_).ReadHelper(*out_.add_helpers());
    });
    out_.set_trace(Bool("trace", out_.trace()));
    out_.set_context(Int("context", out_.context(), kMinContext, kMaxContext));
    out_.set_start_timeout(Duration("start_timeout", out_.start_timeout()));
    out_.set_first_byte_timeout(Duration("first_byte_timeout", out_.first_byte_timeout()));
    out_.set_first_byte_per_token(Duration("first_byte_per_token", out_.first_byte_per_token(), 0));
    out_.set_byte_timeout(Duration("byte_timeout", out_.byte_timeout()));
    out_.set_cancel_timeout(Duration("cancel_timeout", out_.cancel_timeout()));
    out_.set_quit_timeout(Duration("quit_timeout", out_.quit_timeout()));
    Patterns("fatal", *out_.mutable_fatal());
    List("markers", *out_.mutable_markers());
    if (std::ranges::any_of(out_.markers(),
                            [](const std::string& marker) { return marker.size() < 2; }))
      Refuse("markers", "a marker has at least two characters");
    if (engine == "server") return ReadServer();
    ReadRunner();
  }

 private:
  void ReadHelper(wire::Helper& helper) {
    in_.Require("command");
    Command("command", *helper.mutable_command());
    Pattern("ready", *helper.mutable_ready());
    helper.set_port(Int("port", 0, 1, 65535));
  }

  void ReadRunner() {
    std::string mode = out_.oneshot() ? "oneshot" : "persistent";
    in_.Choice("mode", mode, {"persistent", "oneshot"});
    out_.set_oneshot(mode == "oneshot");
    List("persistent_arguments", *out_.mutable_persistent_arguments());
    List("oneshot_arguments", *out_.mutable_oneshot_arguments());
    out_.set_pty(Bool("pty", out_.pty()));
    out_.set_templated(Bool("templated", out_.templated()));
    if (const int code =
            Int("full_exit_code", out_.has_full_exit_code() ? out_.full_exit_code() : -1, 0, 127);
        code >= 0)
      out_.set_full_exit_code(code);
    out_.set_start_interval(Duration("start_interval", out_.start_interval(), 0));
    out_.set_settle(Duration("settle", out_.settle(), 0));
    Pattern("banner", *out_.mutable_banner());
    Pattern("ready", *out_.mutable_ready());
    Pattern("start", *out_.mutable_start());
    Pattern("oneshot_start", *out_.mutable_oneshot_start());
    Pattern("end", *out_.mutable_end());
    Patterns("drop", *out_.mutable_drop());
    Patterns("errors", *out_.mutable_errors());
    List("command_words", *out_.mutable_command_words());
    out_.set_keeps_history(Bool("keeps_history", out_.keeps_history()));
    for (const auto& [key, text] : {std::pair("newline", out_.mutable_newline()),
                                    {"reset", out_.mutable_reset()},
                                    {"quit", out_.mutable_quit()}}) {
      in_.Exact(key, *text);
      if (std::ranges::any_of(*text, absl::ascii_iscntrl))
        Refuse(key, absl::StrCat(key, " may not hold a line break or another control character"));
    }
    in_.Choice("cancel", *out_.mutable_cancel(), {"interrupt", "wait", "restart"});
  }

  void ReadServer() {
    out_.set_port(Int("port", out_.port(), 1, 65535));
    in_.Text("model", *out_.mutable_model());
    out_.set_nameless(!Bool("lists_model", !out_.nameless()));
    out_.set_vision(Bool("vision", out_.vision()));
    std::string api = out_.ollama_api() ? "ollama" : "openai";
    in_.Choice("api", api, {"openai", "ollama"});
    out_.set_ollama_api(api == "ollama");
    out_.set_concurrency(Int("concurrency", out_.concurrency(), 1, kMaxSlots));
    // A server's `arguments` are stored in the field for a runner's `persistent_arguments`.
    List("arguments", *out_.mutable_persistent_arguments());
    List("sampling", *out_.mutable_sampling());
    for (const std::string& name : out_.sampling()) {
      if (std::ranges::count(SamplingNames(), name) == 0)
        Refuse("sampling",
               absl::StrCat(Quoted(name), " is not one of ", absl::StrJoin(SamplingNames(), ", ")));
    }
    in_.Choice("cancel", *out_.mutable_cancel(), {"disconnect", "wait"});
  }

  void Refuse(std::string_view key, std::string_view why) {
    in_.Check(key, Failure(Reason::kInvalidArgument, why));
  }

  bool Bool(std::string_view key, bool value) {
    in_.Bool(key, value);
    return value;
  }

  int Int(std::string_view key, int value, int low, int high) {
    in_.Int(key, value, low, high);
    return value;
  }

  int64_t Duration(std::string_view key, int64_t milliseconds, int least = 10) {
    absl::Duration span = absl::Milliseconds(milliseconds);
    in_.Duration(key, span, absl::Milliseconds(least));
    return absl::ToInt64Milliseconds(span);
  }

  void List(std::string_view key, Strings& out) {
    std::vector<std::string> list(out.begin(), out.end());
    in_.List(key, list, /*may_be_empty=*/key != "command");
    out.Assign(list.begin(), list.end());
  }

  // A relative program path is resolved against the config file, unless the profile has a `folder`,
  // in which case it stays relative to that.
  void Command(std::string_view key, Strings& out) {
    List(key, out);
    const bool in_folder =
        (in_.Has("folder") || !out_.folder().empty()) && !out.empty() && !out[0].starts_with("~/");
    if (in_.Has(key) && !out.empty() && absl::StrContains(out[0], '/') && !in_folder)
      out[0] = in_.Resolve(out[0]);
  }

  void CheckPattern(std::string_view key, const std::string& pattern) {
    if (pattern.starts_with('*') || pattern.ends_with('*'))
      Refuse(key, absl::StrCat("the pattern ", Quoted(pattern),
                               " must start and end with plain text, not with *"));
  }

  void Pattern(std::string_view key, std::string& out) {
    in_.Exact(key, out);
    CheckPattern(key, out);
  }

  void Patterns(std::string_view key, Strings& out) {
    List(key, out);
    for (const std::string& pattern : out) CheckPattern(key, pattern);
    if (std::ranges::count(out, "") > 0) Refuse(key, "a pattern may not be empty");
  }

  TableReader& in_;
  wire::Profile& out_;
};

// Prevents command injection: a prompt must be an argument of its own, and never part of a shell
// script.
absl::Status CheckPromptArgument(const wire::Profile& profile) {
  for (int i = 0; i < profile.command_size(); ++i) {
    const std::string& argument = profile.command(i);
    if (!absl::StrContains(argument, "{prompt}")) continue;
    if (!profile.oneshot())
      return Failure(Reason::kInvalidArgument,
                     R"(has a {prompt} in its command, which needs mode = "oneshot")");
    const bool option = argument.starts_with("--") &&
                        argument.substr(argument.find('=') + 1) == "{prompt}" &&
                        !absl::StrContains(argument, ' ');
    const std::string_view before = i > 0 ? std::string_view(profile.command(i - 1)) : "-c";
    const bool script =
        before.starts_with('-') && !before.starts_with("--") && before.ends_with('c');
    if ((argument != "{prompt}" && !option) || script) {
      return Failure(
          Reason::kInvalidArgument, "has the argument ", Quoted(argument),
          R"(, where a prompt could become a command; {prompt} must be an argument of its own, or follow "--NAME=")");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckProfile(const ModelSettings& model) {
  const wire::Profile& profile = model.profile;
  const auto lacks = [](std::string_view what) {
    return Failure(Reason::kInvalidArgument, "needs ", what);
  };
  if (model.engine == "server") {
    const bool has_port = profile.port() > 0 ||
                          absl::StrContains(absl::StrCat(absl::StrJoin(profile.command(), " "),
                                                         absl::StrJoin(profile.environment(), " ")),
                                            "{port}");
    if (!has_port)
      return lacks("{port} in its command, or the `port` that its server always takes");
  } else if (model.decide_only) {
    return lacks("another engine to decide: a runner cannot");
  } else if (!profile.oneshot() && profile.ready().empty()) {
    return lacks("`ready`: what its runner prints when it waits for a line");
  }
  if (profile.oneshot() && profile.pty() &&
      !absl::StrContains(absl::StrJoin(profile.command(), " "), "{prompt}"))
    return lacks("{prompt} in its command: a pty cannot end its input");
  if (profile.templated() && model.chat_template.empty())
    return lacks(
        "a `chat_template` (--chat-template), because its runner wants a templated prompt");
  if (!profile.templated() && !model.chat_template.empty())
    return lacks("no `chat_template`: its program applies its own");
  if (profile.templated() && !profile.oneshot())
    return lacks(R"(mode = "oneshot" to be given a templated prompt, which has several lines)");
  return CheckPromptArgument(profile);
}

}  // namespace

absl::StatusOr<wire::Profile> LoadProfile(const std::string& engine, const std::string& name) {
  wire::Profile profile = DefaultProfile(engine);
  const std::filesystem::path file = name;
  std::string text;
  if (absl::EndsWithIgnoreCase(name, ".toml")) {
    ASSIGN_OR_RETURN(text, ReadConfigText(file));
    profile.set_name(file.stem().string());
  } else if (const auto shipped =
                 ShippedProfiles().find(engine + "/" + absl::AsciiStrToLower(name));
             shipped != ShippedProfiles().end()) {
    text = shipped->second;
    profile.set_name(absl::AsciiStrToLower(name));
  } else {
    std::string names;
    for (const auto& entry : ShippedProfiles()) {
      if (entry.first.starts_with(engine))
        absl::StrAppend(&names, entry.first.substr(engine.size() + 1), ", ");
    }
    return Failure(Reason::kInvalidArgument, "there is no ", engine, " profile ", Quoted(name),
                   "; name one of ", names, "or a .toml file");
  }
  ASSIGN_OR_RETURN(const toml::table table, ParseToml(text, file));
  TableReader in(table, file);
  ProfileReader(in, profile).Read(engine);
  RETURN_IF_ERROR(in.Finish());
  return profile;
}

void ReadProfileSection(TableReader& in, const std::string& engine, wire::Profile& profile) {
  std::string name = in.listing() && profile.name() != engine ? profile.name() : "";
  in.Text("profile", name);
  if (in.listing()) {
    // Undoes CompleteProfile(), since the arguments are listed under their own key.
    const Strings& added = ArgumentsOf(profile);
    Strings& command = *profile.mutable_command();
    if (command.size() > added.size() && std::equal(added.rbegin(), added.rend(), command.rbegin()))
      command.DeleteSubrange(command.size() - added.size(), added.size());
    return ProfileReader(in, profile).Read(engine);
  }
  absl::StatusOr<wire::Profile> base = DefaultProfile(engine);
  if (!name.empty())
    base = LoadProfile(engine,
                       absl::EndsWithIgnoreCase(name, ".toml") ? in.Resolve(name).string() : name);
  in.Check("profile", base.status());
  wire::Profile read = base.value_or(wire::Profile());
  ProfileReader(in, read).Read(engine);
  if (!in.empty()) profile = std::move(read);
}

absl::Status CompleteProfile(ModelSettings& model) {
  wire::Profile& profile = model.profile;
  if (model.name.empty()) model.name = profile.name().empty() ? model.engine : profile.name();
  if (profile.command().empty())
    return Failure(Reason::kInvalidArgument, "model ", Quoted(model.name),
                   " needs the `command` of its ", model.engine);
  model.source = absl::StrCat(model.engine, ":", profile.command(0));
  model.slots = profile.concurrency();
  if (model.context > 0) profile.set_context(model.context);
  const auto mentions = [&](std::string_view text) {
    return absl::StrContains(absl::StrJoin(profile.command(), " "), text);
  };
  // A command that has its own {prompt} or {port} is complete, and gets no profile arguments.
  if (!mentions(model.engine == "server" ? "{port}" : "{prompt}")) {
    profile.mutable_command()->MergeFrom(ArgumentsOf(profile));
  }
  for (const std::string& name : SamplingNames()) {
    if (profile.oneshot() && mentions(absl::StrCat("{", name, "}"))) profile.add_sampling(name);
  }
  const absl::Status status = CheckProfile(model);
  return status.ok() ? status
                     : Failure(Reason::kInvalidArgument, "model ", Quoted(model.name), " ",
                               status.message());
}

}  // namespace drover
