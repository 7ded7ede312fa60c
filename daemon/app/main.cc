// The entry point of droverd, which handles clients, queues and scheduling. Models run only in its
// worker processes.
#include <iostream>

#include "config/flags.h"
#include "config/print.h"
#include "daemon/app/daemon.h"
#include "daemon/app/log.h"
#include "daemon/frontend/listener/tls.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

absl::StatusOr<Setup> ReadSetup(int argc, char** argv, std::string& help) {
  ASSIGN_OR_RETURN(auto read, ReadFlags(argc, argv));
  if (const auto* text = std::get_if<HelpText>(&read)) {
    help = text->text;
    return Setup();
  }
  Setup setup{std::get<Settings>(std::move(read))};
  ASSIGN_OR_RETURN(setup.keys, ApiKeyAuth::ReadKeys(setup.settings.keys_file));
  RETURN_IF_ERROR(MakeTlsContext(setup.settings.tls).status());
  return setup;
}

int Main(int argc, char** argv) {
  std::string help;
  absl::StatusOr<Setup> setup = ReadSetup(argc, argv, help);
  if (setup.ok() && help.empty() && setup->settings.check_only) {
    SetLogLevel("off");
    if (const absl::Status status = CheckSetup(*setup); !status.ok()) setup = status;
  }
  if (!setup.ok()) {
    std::cerr << "droverd: " << setup.status().message() << '\n';
    return kExitBadSettings;
  }
  if (const Settings::Print print = setup->settings.print; print != Settings::Print::kNo) {
    SetLogLevel("off");
    const std::vector<SettingsSection> sections =
        ListSettings(EffectiveSettings(*std::move(setup)));
    std::cout << (print == Settings::Print::kJson ? SettingsAsJson(sections)
                                                  : SettingsAsToml(sections));
    return kExitOk;
  }
  if (!help.empty() || setup->settings.check_only) {
    std::cout << (help.empty() ? "The settings are valid.\n" : help);
    return kExitOk;
  }
  StartLog();
  SetLogLevel(setup->settings.log_level);
  const int code = RunDaemon(*std::move(setup), [&] { return ReadSetup(argc, argv, help); });
  EndLog(code);
  return code;
}

}  // namespace
}  // namespace drover

int main(int argc, char** argv) { return drover::Main(argc, argv); }
