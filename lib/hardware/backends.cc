#include "lib/hardware/backends.h"

#include <algorithm>
#include "absl/strings/match.h"
#include "lib/errors/macros.h"
#include "lib/hardware/runtime.h"
#include "lib/process/one_off.h"
#include "lib/text/display.h"

namespace drover {

absl::StatusOr<std::vector<Backend>> ListBackends(const std::filesystem::path& worker_program,
                                                  const std::filesystem::path& llama_dir,
                                                  const std::function<bool()>& cancelled) {
  ChildSpec spec{.argv = {worker_program}};
  UseLibraries(llama_dir, spec);
  wire::OneOffCommand command;
  command.mutable_list_backends();
  ASSIGN_OR_RETURN(
      const wire::OneOffReport report,
      RunOneOff(spec, command, "listing llama.cpp's devices", {absl::Seconds(30), cancelled}));
  std::vector<Backend> backends;
  for (const wire::Backend& one : report.backends().backends()) {
    backends.push_back({Printable(one.name(), 200),
                        one.kind(),
                        one.memory(),
                        Printable(one.description(), 200),
                        {one.instruction_sets().begin(), one.instruction_sets().end()},
                        {one.kernels().begin(), one.kernels().end()}});
  }
  return backends;
}

absl::StatusOr<std::vector<Backend>> ListUsableBackends(const std::filesystem::path& worker_program,
                                                        const std::filesystem::path& store,
                                                        const std::function<bool()>& cancelled) {
  std::vector<std::filesystem::path> folders = Runtimes(store);
  folders.emplace_back();
  std::vector<Backend> usable;
  for (const std::filesystem::path& folder : folders) {
    ASSIGN_OR_RETURN(const std::vector<Backend> backends,
                     ListBackends(worker_program, folder, cancelled));
    std::ranges::copy_if(backends, std::back_inserter(usable), [&](const Backend& backend) {
      return FindRuntime(store, backend.name) == folder;
    });
  }
  return usable;
}

std::optional<Backend> DeviceBrokenByRuntime(const std::filesystem::path& folder,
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
