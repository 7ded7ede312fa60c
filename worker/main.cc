// drover-worker: everything that touches a model's weights or a driver. droverd runs it.
#include <csignal>
#include <iostream>
#include <string>
#include <vector>

#include "config/flags.h"
#include "llama_support.h"
#include "worker/external/doctor/doctor.h"
#include "worker/external/engine.h"
#include "worker/external/http/server.h"
#include "worker/external/stdio/runner.h"
#include "worker/loop/serve.h"

namespace {

constexpr std::string_view kUsage = R"(drover-worker is run by droverd.

  drover-worker serve            serve one device on descriptor 3
  drover-worker once             run one command from descriptor 3, such as an import
  drover-worker doctor FLAG...   try the vendors' programs that droverd's flags name
)";

absl::StatusOr<std::unique_ptr<drover::Engine>> OpenEngine(const drover::wire::Setup& setup) {
  if (setup.engine() == "runner") return drover::OpenVendorEngine(setup, drover::MakeRunnerDriver);
  if (setup.engine() == "server") return drover::OpenVendorEngine(setup, drover::MakeServerDriver);
  return drover::OpenLlama(setup);
}

int Doctor(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  const auto read = drover::ReadFlags(argc, argv);
  if (!read.ok()) {
    std::cerr << read.status().message() << '\n';
    return 2;
  }
  const auto* settings = std::get_if<drover::Settings>(&*read);
  return settings == nullptr || drover::TryProfiles(*settings) ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> args(argv + 1, argv + argc);
  const auto is = [&](std::string_view command) { return args.size() == 1 && args[0] == command; };
  if (is("serve")) drover::Serve(drover::wire::kChannelFd, OpenEngine);
  if (is("once")) {
    drover::ServeOneOff(drover::wire::kChannelFd, drover::RunOneOffCommand);
    return 0;
  }
  if (!args.empty() && args[0] == "doctor") return Doctor(argc - 1, argv + 1);
  if (is("--version")) {
    std::cout << "drover-worker " DROVER_VERSION "\n";
    return 0;
  }
  std::cerr << kUsage;
  return is("--help") ? 0 : 2;
}
