#include "config/settings.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/match.h"
#include "config/engines.h"
#include "config/placement.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

absl::Status CheckExposure(const std::string& text, const Settings& settings) {
  ASSIGN_OR_RETURN(const Address address, ParseAddress(text));
  const bool guarded = !settings.keys_file.empty() || !settings.tls.client_ca.empty();
  if (address.IsLocal() || guarded || settings.allow_unauthenticated) return absl::OkStatus();
  return Failure(
      Reason::kInvalidArgument, text,
      " is not a loopback address, and anyone who reaches it could use and control "
      "this daemon; give it a `keys_file`, or pass --allow-unauthenticated if you mean that");
}

absl::Status CheckListeners(const Settings& settings) {
  RETURN_IF_ERROR(CheckExposure(settings.grpc, settings));
  return settings.http.empty() ? absl::OkStatus() : CheckExposure(settings.http, settings);
}

}  // namespace

absl::StatusOr<std::filesystem::path> DefaultStore() {
  if (const char* data = std::getenv("XDG_DATA_HOME"); data != nullptr && *data == '/') {
    return std::filesystem::path(data) / "drover";
  }
  if (const char* home = std::getenv("HOME"); home != nullptr && *home != 0) {
    return std::filesystem::path(home) / ".local/share/drover";
  }
  return Failure(Reason::kInvalidArgument,
                 "neither XDG_DATA_HOME nor HOME is set; name a folder for models with --store");
}

const std::vector<std::string>& LogLevels() {
  static const std::vector<std::string> levels = {"debug", "info", "warning", "error"};
  return levels;
}

const std::vector<std::string>& KvCacheTypes() {
  static const std::vector<std::string> types = {"f16", "q8_0"};
  return types;
}

bool IsCpu(const DeviceSettings& device) {
  return TraitsOf(device.engine).uses_llama_cpp && absl::EqualsIgnoreCase(device.backend, "CPU");
}

void DivideCpuQuota(std::vector<DeviceSettings>& devices, double quota,
                    const std::function<int(const DeviceSettings&)>& cores_of) {
  if (std::ranges::count_if(devices, IsCpu) < 2) return;
  auto left = static_cast<int>(quota);
  std::vector<DeviceSettings*> unset;
  for (DeviceSettings& device : devices) {
    if (IsCpu(device) && device.threads == 0) unset.push_back(&device);
    if (IsCpu(device)) left -= device.threads;
  }
  // The smallest first, so that what they cannot use goes to the others.
  std::ranges::stable_sort(unset, {},
                           [&](const DeviceSettings* device) { return cores_of(*device); });
  auto remaining = static_cast<int>(unset.size());
  for (DeviceSettings* device : unset) {
    device->threads = std::clamp(left / remaining--, 1, cores_of(*device));
    left -= device->threads;
  }
}

bool SameWorkerSettings(const DeviceSettings& a, const DeviceSettings& b) {
  const auto fields = [](const DeviceSettings& d) {
    return std::tie(d.engine, d.backend, d.cpus, d.threads, d.kernels, d.llama_dir, d.runtime);
  };
  return fields(a) == fields(b);
}

bool SameLoadSettings(const ModelSettings& a, const ModelSettings& b) {
  const auto fields = [](const ModelSettings& m) {
    return std::tuple(m.source_key(), m.image_size, m.slots, m.context,
                      m.context > 0 && m.context_is_limit, m.kv_cache, m.draft, m.parked_memory,
                      m.pooling, m.engine, m.profile.SerializeAsString(),
                      TraitsOf(m.engine).runs_profiles && m.decide_only);
  };
  return fields(a) == fields(b);
}

absl::StatusOr<std::vector<std::string>> KeepWhatNeedsRestart(const Settings& running,
                                                              Settings& next) {
  std::vector<std::string> keys;
  const auto keep = [&](const char* key, auto& value, const auto& old) {
    if (std::exchange(value, old) != old) keys.emplace_back(key);
  };
  keep("grpc", next.grpc, running.grpc);
  keep("http", next.http, running.http);
  keep("tls", next.tls, running.tls);
  keep("store", next.store, running.store);
  keep("disk_cache", next.disk_cache, running.disk_cache);
  keep("worker_program", next.worker_program, running.worker_program);
  keep("request_size", next.limits.request_size, running.limits.request_size);
  keep("stream_buffer", next.limits.stream_buffer, running.limits.stream_buffer);
  keep("http_connections", next.limits.http_connections, running.limits.http_connections);
  keep("grpc_connections", next.limits.grpc_connections, running.limits.grpc_connections);
  keep("header_timeout", next.limits.header_timeout, running.limits.header_timeout);
  keep("idle_timeout", next.limits.idle_timeout, running.limits.idle_timeout);
  keep("heartbeat_timeout", next.supervision.heartbeat_timeout,
       running.supervision.heartbeat_timeout);
  keep("stall_timeout", next.supervision.stall_timeout, running.supervision.stall_timeout);
  if (!running.keys_file.empty() && next.keys_file.empty()) {
    return Failure(Reason::kInvalidArgument,
                   "the settings no longer have a `keys_file`, and a reload never turns "
                   "authentication off; restart the daemon if you mean that");
  }
  RETURN_IF_ERROR(CheckListeners(next));
  return keys;
}

void UseBestDevice(Settings& settings, const std::string& name, const std::string& backend) {
  for (ModelSettings& model : settings.models)
    std::ranges::replace(model.devices, settings.devices[0].name, name);
  std::ranges::replace(settings.stored_models.devices, settings.devices[0].name, name);
  settings.devices[0].name = name;
  settings.devices[0].backend = backend;
}

absl::Status CompleteSettings(Settings& settings) {
  if (IsOff(settings.http)) settings.http.clear();
  if (const char* folder = std::getenv("CREDENTIALS_DIRECTORY");
      folder != nullptr && settings.keys_file.empty()) {
    const std::filesystem::path credential = std::filesystem::path(folder) / "drover.keys";
    if (std::error_code error; std::filesystem::exists(credential, error)) {
      settings.keys_file = credential;
      settings.origins["keys_file"] = "systemd credential";
    }
  }
  if (const Tls& tls = settings.tls; tls != Tls() && (tls.certificate.empty() || tls.key.empty())) {
    return Failure(Reason::kInvalidArgument, "[tls] needs both a `certificate` and its `key`");
  }
  RETURN_IF_ERROR(CheckListeners(settings));
  if (settings.store.empty()) {
    ASSIGN_OR_RETURN(settings.store, DefaultStore());
  }
  settings.store = std::filesystem::absolute(settings.store);
  if (settings.supervision.backoff_max < settings.supervision.backoff_initial) {
    return Failure(Reason::kInvalidArgument, "backoff_max (",
                   HumanDuration(settings.supervision.backoff_max),
                   ") is less than backoff_initial (",
                   HumanDuration(settings.supervision.backoff_initial), ")");
  }

  return CompleteDevicesAndModels(settings);
}

}  // namespace drover
