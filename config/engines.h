// The engines that a device or a model can name.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace drover {

// What the daemon must know about an engine before any worker runs it. Capabilities that depend on
// the loaded model, such as resuming a reply, are reported by the worker in its ModelDescription.
struct EngineTraits {
  std::string_view name;
  std::string_view default_device;  // The name of the device that is added if none is configured.
  std::string_view default_backend;
  // Its models are vendors' programs, described by profiles. Otherwise they are files in the store.
  bool runs_profiles = false;
  // Its worker runs on llama.cpp's libraries, so `llama_dir` and installed runtimes apply.
  bool uses_llama_cpp = false;
};

inline constexpr auto kEngines = std::to_array<EngineTraits>({
    {.name = "llama", .default_device = "cpu0", .default_backend = "CPU", .uses_llama_cpp = true},
    {.name = "runner", .default_device = "runner0", .default_backend = "0", .runs_profiles = true},
    {.name = "server", .default_device = "server0", .default_backend = "0", .runs_profiles = true},
});

// `engine` must be a valid name, as it is in validated settings.
inline const EngineTraits& TraitsOf(std::string_view engine) {
  return kEngines.at(std::ranges::find(kEngines, engine, &EngineTraits::name) - kEngines.begin());
}

}  // namespace drover
