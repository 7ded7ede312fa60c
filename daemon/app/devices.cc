#include "daemon/app/devices.h"

#include <spdlog/spdlog.h>

#include "lib/hardware/backends.h"
#include "lib/hardware/npus.h"
#include "lib/hardware/runtime.h"
#include "lib/text/display.h"

namespace drover {

namespace {

std::string IdentityOf(const std::filesystem::path& runtime) {
  return runtime.string() + ReadSmallFile(runtime / kRuntimeStamp);
}

// The name of its backend, or "" for the CPU.
std::string FindBestGpu(const std::filesystem::path& worker, const std::filesystem::path& store) {
  const absl::StatusOr<std::vector<Backend>> backends = ListUsableBackends(worker, store);
  if (!backends.ok()) spdlog::error("{}", backends.status().message());
  const std::optional<Backend> gpu = BestGpu(backends.value_or(std::vector<Backend>()));
  spdlog::info("no device is configured; the best that llama.cpp can drive is {}",
               gpu ? absl::StrCat(gpu->name, " (", gpu->description, ")") : "the CPU");
  for (const Npu& npu : FindNpus())
    spdlog::info("{} needs its vendor's program; `drover devices` shows the config", npu.name);
  return gpu ? gpu->name : "";
}

}  // namespace

void DeviceChooser::Choose(Settings& settings) {
  if (!settings.best_device) return;
  std::string runtimes;
  for (const std::filesystem::path& folder : Runtimes(settings.store))
    runtimes += IdentityOf(folder);
  if (std::exchange(runtimes_, runtimes) != runtimes) gpu_ = FindBestGpu(worker_, settings.store);
  if (!gpu_.empty()) UseBestDevice(settings, "gpu0", gpu_);
}

void NoteRuntimes(Settings& settings) {
  if (const std::string why = RuntimeOutOfReach(settings.store); !why.empty())
    spdlog::warn("{}", Printable(why));
  for (DeviceSettings& device : settings.devices) {
    if (device.engine != "llama" || !device.llama_dir.empty()) continue;
    device.store = settings.store;
    const std::filesystem::path folder = FindRuntime(settings.store, device.backend);
    if (folder.empty()) continue;
    device.runtime = IdentityOf(folder);
    spdlog::info("{}: runs on the llama.cpp in {}", device.name, Printable(folder.string()));
  }
}

}  // namespace drover
