#include "daemon/app/devices.h"

#include <spdlog/spdlog.h>

#include <cmath>

#include "config/engines.h"
#include "lib/hardware/backends.h"
#include "lib/hardware/npus.h"
#include "lib/hardware/runtime.h"
#include "lib/process/cpus.h"
#include "lib/text/display.h"

namespace drover {

namespace {

constexpr int kRetriesWithoutGpu = 4;

std::string IdentityOf(const std::filesystem::path& runtime) {
  return runtime.string() + ReadSmallFile(runtime / kRuntimeStamp);
}

void LogChoice(const std::optional<Backend>& gpu) {
  spdlog::info("no device is configured; the best that llama.cpp can drive is {}",
               gpu ? absl::StrCat(gpu->name, " (", gpu->description, ")") : "the CPU");
  for (const Npu& npu : FindNpus()) {
    if (!npu.profile.empty())
      spdlog::info("{} needs its vendor's program; `drover devices` shows the config", npu.name);
  }
}

}  // namespace

bool DeviceChooser::Choose(Settings& settings, const std::function<bool()>& cancelled,
                           const std::function<bool()>& postponed) {
  retry_after_ = absl::InfiniteDuration();
  if (!settings.best_device) return false;
  std::string runtimes;
  for (const std::filesystem::path& folder : Runtimes(settings.store))
    runtimes += IdentityOf(folder);
  const std::string before = gpu_;
  if (gpu_.empty() || runtimes_ != runtimes) {
    const bool repeated = std::exchange(tried_, runtimes) == runtimes;
    const absl::StatusOr<std::vector<Backend>> backends = ListUsableBackends(
        worker_, settings.store,
        [&] { return (cancelled && cancelled()) || (repeated && postponed && postponed()); });
    if (backends.ok()) {
      const std::optional<Backend> gpu = BestGpu(*backends);
      gpu_ = gpu ? gpu->name : "";
      if (std::exchange(runtimes_, runtimes) != runtimes || gpu_ != before) LogChoice(gpu);
    } else if (!absl::IsCancelled(backends.status())) {
      spdlog::error("{}; using {} for now", backends.status().message(),
                    gpu_.empty() ? "the CPU" : gpu_);
    }
    if (backends.ok() && !gpu_.empty()) {
      misses_ = 0;
    } else if (absl::IsCancelled(backends.status())) {
      retry_after_ = absl::ZeroDuration();
    } else if (misses_ < kRetriesWithoutGpu || !backends.ok()) {
      // The wait has no cap, because a hung driver may leave an unkillable process for each probe.
      retry_after_ = absl::Seconds(5 * std::pow(3, misses_++));
    }
  }
  if (!gpu_.empty()) UseBestDevice(settings, "gpu0", gpu_);
  return gpu_ != before;
}

void FitToMachine(Settings& settings) {
  if (const std::optional<double> quota = CgroupCpuQuota()) {
    DivideCpuQuota(settings.devices, *quota, [](const DeviceSettings& device) {
      return ComputeThreads(device.cpus.empty() ? AllowedCpus() : device.cpus);
    });
  }
  if (const std::string why = WhyRuntimeIsUnusable(settings.store); !why.empty())
    spdlog::warn("{}", Printable(why));
  for (DeviceSettings& device : settings.devices) {
    if (!TraitsOf(device.engine).uses_llama_cpp || !device.llama_dir.empty()) continue;
    device.store = settings.store;
    const std::filesystem::path folder = FindRuntime(settings.store, device.backend);
    if (folder.empty()) continue;
    device.runtime = IdentityOf(folder);
    spdlog::info("{}: runs on the llama.cpp in {}", device.name, Printable(folder.string()));
  }
}

}  // namespace drover
