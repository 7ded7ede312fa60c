// drover: the command line.
#include "client/cli/command_line.h"
#include "client/cli/local.h"

int main(int argc, char** argv) {
  // `doctor` takes droverd's flags, so it bypasses CommandLine and leaves them to droverd's parser.
  if (argc > 1 && argv[1] == std::string_view("doctor"))
    return drover::cli::Doctor({argv + 2, argv + argc});
  return drover::cli::CommandLine().Run(argc, argv);
}
