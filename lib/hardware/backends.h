#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>
#include "absl/status/statusor.h"

namespace drover {

// A device that llama.cpp can drive.
struct Backend {
  std::string name;
  std::string kind;  // "cpu", "gpu" or "igpu".
  uint64_t memory = 0;
  std::string description;
  std::vector<std::string> instruction_sets;  // For a CPU: what llama.cpp was built to use.
  std::vector<std::string>
      kernels;  // For a CPU: the targets of Drover's kernels that it can run, fastest first.
};

// Lists llama.cpp's devices in a worker process, because listing loads the GPU drivers, which may
// crash or hang. `llama_dir` is the build of llama.cpp to use, or empty for the linked one.
absl::StatusOr<std::vector<Backend>> ListBackends(const std::filesystem::path& worker_program,
                                                  const std::filesystem::path& llama_dir,
                                                  const std::function<bool()>& cancelled = nullptr);
// The devices that a daemon with this store could use, each as reported by the build of llama.cpp
// that its worker would load.
absl::StatusOr<std::vector<Backend>> ListUsableBackends(
    const std::filesystem::path& worker_program, const std::filesystem::path& store,
    const std::function<bool()>& cancelled = nullptr);

// Returns a device in `usable` that would stop working if the build in `folder` were installed: the
// build has a backend library for it, and so would be chosen, but lists only `offered`.
std::optional<Backend> DeviceBrokenByRuntime(const std::filesystem::path& folder,
                                             const std::vector<Backend>& offered,
                                             const std::vector<Backend>& usable);

// The discrete GPU with the most memory, or else an integrated GPU. Returns nothing if the CPU
// should be used. Software GPUs such as llvmpipe are ignored, since the CPU is faster.
std::optional<Backend> BestGpu(std::vector<Backend> backends);

}  // namespace drover
