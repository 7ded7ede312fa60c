#include <iostream>
#include "lib/errors/macros.h"
#include "llama_support.h"
#include "worker/import/import.h"
#include "worker/llama/base/gguf_file.h"
#include "worker/llama/base/library.h"
#include "worker/llama/engine.h"

namespace drover {

absl::StatusOr<std::unique_ptr<Engine>> OpenLlama(const wire::Setup& setup) {
  return OpenLlamaEngine(setup);
}

std::optional<absl::Status> RunLlamaCommand(const std::vector<std::string>& args) {
  const auto is = [&](std::string_view command, size_t operands) {
    return args.size() == operands + 1 && args[0] == command;
  };
  CaptureLlamaLog(/*to_stderr=*/false);
  if (is("backends", 0)) {
    ASSIGN_OR_RETURN(const std::string lines, DescribeBackends());
    std::cout << lines;
    return absl::OkStatus();
  }
  if (is("inspect", 1)) {
    RETURN_IF_ERROR(CheckGgufFile(args[1]));
    std::cout << DescribeFootprint(args[1]) << '\n';
    return absl::OkStatus();
  }
  if (is("plan", 2)) {
    ASSIGN_OR_RETURN(const std::string type, PlanImport(args[1], args[2]));
    std::cout << type << '\n';
    return absl::OkStatus();
  }
  if (!is("import", 3)) return std::nullopt;
  return Import(args[1], args[2], args[3], [](uint64_t done, uint64_t total) {
    std::cout << done << ' ' << total << '\n' << std::flush;
  });
}

}  // namespace drover
