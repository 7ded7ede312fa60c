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
  std::vector<std::string> instruction_sets;  // Of a CPU: those that llama.cpp was built to use.
  std::vector<std::string>
      kernels;  // Of a CPU: the targets of ours that it can run, fastest first.
};

// Asks a worker, because listing loads the drivers, and one may crash or hang. `llama_dir` may
// be empty.
absl::StatusOr<std::vector<Backend>> ListBackends(const std::filesystem::path& worker_program,
                                                  const std::filesystem::path& llama_dir,
                                                  const std::function<bool()>& cancelled = nullptr);
// The devices as the workers of a daemon with this store would have them.
absl::StatusOr<std::vector<Backend>> ListUsableBackends(
    const std::filesystem::path& worker_program, const std::filesystem::path& store,
    const std::function<bool()>& cancelled = nullptr);

// One of the `usable` devices that would be given the build in `folder`, which drives only
// `offered`.
std::optional<Backend> LostTo(const std::filesystem::path& folder,
                              const std::vector<Backend>& offered,
                              const std::vector<Backend>& usable);

// The GPU with memory of its own that has most, or else one that shares it. Nothing means the CPU,
// which also beats a GPU that is only software.
std::optional<Backend> BestGpu(std::vector<Backend> backends);

}  // namespace drover
