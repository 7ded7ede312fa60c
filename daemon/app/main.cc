// droverd: owns every client, queue and decision, and leaves the models to its workers.
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <iostream>

#include "config/flags.h"
#include "daemon/app/daemon.h"

int main(int argc, char** argv) {
  const auto read = drover::ReadFlags(argc, argv);
  if (!read.ok()) {
    std::cerr << "droverd: " << read.status().message() << '\n';
    return drover::kExitBadSettings;
  }
  if (const auto* help = std::get_if<drover::HelpText>(&*read)) {
    std::cout << help->text;
    return drover::kExitOk;
  }
  const auto& settings = std::get<drover::Settings>(*read);
  spdlog::set_default_logger(spdlog::stderr_color_mt("droverd"));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %^%l%$ %v");
  spdlog::set_level(spdlog::level::from_str(settings.log_level));
  return drover::RunDaemon(settings);
}
