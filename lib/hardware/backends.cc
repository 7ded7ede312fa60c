#include "lib/hardware/backends.h"

#include <algorithm>
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "lib/errors/macros.h"
#include "lib/hardware/runtime.h"
#include "lib/process/run.h"
#include "lib/text/display.h"

namespace drover {

absl::StatusOr<std::vector<Backend>> ListBackends(const std::filesystem::path& worker_program,
                                                  const std::filesystem::path& llama_dir) {
  ChildSpec spec{.argv = {worker_program, "backends"}};
  UseLibraries(llama_dir, spec);
  std::vector<Backend> backends;
  const auto on_line = [&](std::string_view line) {
    const std::vector<std::string> fields = absl::StrSplit(line, '\t');
    uint64_t memory = 0;
    if (fields.size() == 6 && absl::SimpleAtoi(fields[2], &memory))
      backends.push_back({fields[0], fields[1], memory, fields[3],
                          absl::StrSplit(fields[4], ' ', absl::SkipEmpty()),
                          absl::StrSplit(fields[5], ' ', absl::SkipEmpty())});
  };
  ASSIGN_OR_RETURN(const RunResult result, RunToEnd(spec, {absl::Seconds(30), on_line}));
  if (result.status.ok()) return backends;
  return absl::InternalError(absl::StrCat("listing llama.cpp's devices ended with ",
                                          result.status.ToString(), ": ",
                                          Printable(result.last_error_line)));
}

absl::StatusOr<std::vector<Backend>> ListUsableBackends(const std::filesystem::path& worker_program,
                                                        const std::filesystem::path& store) {
  std::vector<std::filesystem::path> folders = Runtimes(store);
  folders.emplace_back();
  std::vector<Backend> usable;
  for (const std::filesystem::path& folder : folders) {
    ASSIGN_OR_RETURN(const std::vector<Backend> backends, ListBackends(worker_program, folder));
    std::ranges::copy_if(backends, std::back_inserter(usable), [&](const Backend& backend) {
      return FindRuntime(store, backend.name) == folder;
    });
  }
  return usable;
}

std::optional<Backend> LostTo(const std::filesystem::path& folder,
                              const std::vector<Backend>& offered,
                              const std::vector<Backend>& usable) {
  for (const Backend& backend : usable) {
    if (HasBackend(folder, backend.name) &&
        std::ranges::count(offered, backend.name, &Backend::name) == 0)
      return backend;
  }
  return std::nullopt;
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
