#include "hardware/backends.h"

#include <algorithm>
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "process/run.h"
#include "status/macros.h"
#include "text/display.h"

namespace drover {

absl::StatusOr<std::vector<Backend>> ListBackends(const std::filesystem::path& worker_program) {
  std::vector<Backend> backends;
  const auto on_line = [&](std::string_view line) {
    const std::vector<std::string> fields = absl::StrSplit(line, '\t');
    uint64_t memory = 0;
    if (fields.size() == 5 && absl::SimpleAtoi(fields[2], &memory))
      backends.push_back({fields[0], fields[1], memory, fields[3]});
  };
  ASSIGN_OR_RETURN(const RunResult result,
                   RunToEnd({.argv = {worker_program, "backends"}}, {absl::Seconds(30), on_line}));
  if (result.status.ok()) return backends;
  return absl::InternalError(absl::StrCat("listing llama.cpp's devices ended with ",
                                          result.status.ToString(), ": ",
                                          Printable(result.last_error_line)));
}

std::optional<Backend> BestGpu(std::vector<Backend> backends) {
  std::erase_if(backends, [](const Backend& backend) {
    return backend.kind == "cpu" || absl::StrContainsIgnoreCase(backend.description, "llvmpipe") ||
           absl::StrContainsIgnoreCase(backend.description, "swiftshader");
  });
  if (backends.empty()) return std::nullopt;
  return std::ranges::max(backends, {}, [](const Backend& backend) {
    return std::pair(backend.kind == "gpu", backend.memory);
  });
}

}  // namespace drover
