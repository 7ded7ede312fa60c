#pragma once

#include <CLI/CLI.hpp>
#include <functional>

#include "client/cli/bench.h"
#include "client/cli/commands.h"
#include "client/cli/decide.h"

namespace drover::cli {

// Declares `drover`'s commands and their flags, and runs the one that is chosen.
class CommandLine {
 public:
  CommandLine();
  CommandLine(const CommandLine&) = delete;
  CommandLine& operator=(const CommandLine&) = delete;

  ExitCode Run(int argc, char** argv);

 private:
  using Action = std::function<ExitCode(const Client&)>;

  CLI::App* AddConnectionFlags(CLI::App* command);
  // Adds a subcommand that connects to the daemon.
  CLI::App* Add(const char* name, const char* help, const Action& action);
  void AddInferenceCommands();
  void AddModelCommands();
  void AddMonitoringCommands();
  void AddWorkerCommands();
  void AddLocalCommands();
  // After a failed parse. Returns false if the command was not the problem.
  bool SuggestCommand() const;

  CLI::App app_{"Talks to a Drover daemon.", "drover"};
  Action run_;

  // Values set by the flags.
  std::string server_;
  Credentials credentials_;
  ChatOptions chat_;
  DecideOptions decision_;
  BenchOptions load_;
  std::string subject_;  // The model or device that the command names.
  bool json_ = false;
  bool wait_ = false;
  bool now_ = false;
  uint32_t recent_ = 10;
  double interval_ = 1;
};

}  // namespace drover::cli
