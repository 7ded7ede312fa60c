// The daemon's settings, with their defaults. drover.toml explains each.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "config/address.h"
#include "config/reference.h"
#include "drover/v1/generation.pb.h"
#include "proto/wire.h"

namespace drover {

inline constexpr int kMaxSlots = 128;
inline constexpr int kMaxStops = 256;
inline constexpr int kMaxStopBytes = 1024;
inline constexpr int kMinContext = 16;
inline constexpr int kMaxContext = 1 << 22;

// For each key that does not have its default: the flag, or the file and line, that set it.
using Origins = std::map<std::string, std::string>;

struct DeviceSettings {
  std::string name;
  std::string engine = "llama";
  std::string backend;  // CompleteSettings() fills in the engine's default.
  std::vector<int> cpus;
  int threads = 0;
  std::string kernels = "auto";
  std::filesystem::path llama_dir;
  uint64_t memory_limit = 0;
  uint64_t memory_budget = 0;  // 0 means 90% of the device's memory.
  std::vector<std::string> reset_command;
  Origins origins;

  // Derived from the models that are placed on the device.
  absl::Duration stop_grace;  // The time that its worker gets to shut down vendors' programs.
  bool trace = false;

  // For llama.cpp without `llama_dir`: the store that may hold an installed runtime (a build of
  // llama.cpp), and a string that changes when that runtime does.
  std::filesystem::path store;
  std::string runtime;
};

struct ModelSettings {
  std::string source_key() const { return SourceKey(source, mmproj); }

  std::string name;
  std::string source;
  std::string mmproj;  // The vision projector's path, "off", or empty to look for one.
  int image_size = 0;  // 0 for the model's own.
  std::vector<std::string> devices;
  int slots = 4;
  int context = 0;                // 0 for the default.
  bool context_is_limit = false;  // A model that was trained on a shorter context gets that.
  std::string kv_cache = "f16";
  bool draft = true;
  std::optional<uint64_t> parked_memory;
  std::string chat_template;                   // Template source that overrides the model's own.
  std::filesystem::path chat_template_file;    // Where that was read from.
  std::vector<std::string> reasoning_markers;  // Opener and closer, overriding the detected ones.
  v1::ReplyFormat reply_format;                // Its set fields override the detected ones.
  std::vector<std::string> stop;
  bool trim_role_markers = false;
  std::string pooling;  // Empty for the model's own.
  bool decide_only = false;
  bool on_demand = false;
  absl::Duration idle_unload = absl::Minutes(10);
  uint64_t memory = 0;                // Overrides the estimated memory use.
  std::vector<std::string> fallback;  // CompleteSettings() adds these to `devices`.
  std::string engine = "llama";
  wire::Profile profile;  // For the "runner" and "server" engines.
  std::vector<std::string> aliases;
  // Defaults for requests.
  v1::Sampling sampling;
  std::string system_prompt;
  std::string template_arguments;  // A JSON object, or empty.
  bool truncate = false;
  bool configured = true;  // Otherwise it is served only because it is in the store.
  Origins origins;
};

struct Limits {
  int queue_size = 256;
  absl::Duration queue_timeout = absl::Minutes(10);
  uint64_t request_size = 32 << 20;
  uint64_t stream_buffer = 1 << 20;
  uint64_t response_store = 64 << 20;
  absl::Duration stream_keepalive = absl::Seconds(15);
  int http_connections = 1024;
  int grpc_connections = 1024;
  absl::Duration header_timeout = absl::Seconds(10);
  absl::Duration idle_timeout = absl::Minutes(2);
  absl::Duration model_turn = absl::Seconds(10);

  bool operator==(const Limits&) const = default;
};

struct BackgroundSettings {
  uint64_t quota = 256 << 20;
  absl::Duration expiry = absl::Hours(7 * 24);
  int concurrency = 16;
};

struct Supervision {
  absl::Duration heartbeat_timeout = absl::Seconds(5);
  absl::Duration stall_timeout = absl::Seconds(60);
  absl::Duration load_timeout = absl::Minutes(5);
  absl::Duration probe_interval = absl::Minutes(5);
  absl::Duration kill_timeout = absl::Seconds(10);
  absl::Duration drain_timeout = absl::Seconds(60);
  absl::Duration shutdown_delay;
  absl::Duration backoff_initial = absl::Milliseconds(250);
  absl::Duration backoff_max = absl::Seconds(30);
  absl::Duration healthy_after = absl::Seconds(60);
  int quarantine_crashes = 10;
  absl::Duration quarantine_window = absl::Minutes(5);
  absl::Duration quarantine_retry = absl::Minutes(2);
  absl::Duration reset_timeout = absl::Seconds(60);
  int poison_crashes = 2;

  bool operator==(const Supervision&) const = default;
};

struct Tls {
  std::filesystem::path certificate;  // Empty for no TLS.
  std::filesystem::path key;
  std::filesystem::path client_ca;

  bool operator==(const Tls&) const = default;
};

struct Settings {
  std::string grpc{kDefaultAddress};
  std::string http{kDefaultHttpAddress};  // Empty for no HTTP listener.
  std::vector<std::string> cors_origins;
  std::vector<std::string> allowed_hosts;
  bool allow_unauthenticated = false;
  std::filesystem::path keys_file;
  Tls tls;
  bool check_only = false;
  enum class Print { kNo, kToml, kJson } print = Print::kNo;
  std::filesystem::path store;
  std::filesystem::path worker_program;  // Empty for the drover-worker beside droverd.
  std::string log_level = "info";
  bool log_prompts = false;
  uint64_t disk_cache = 0;
  Limits limits;
  BackgroundSettings background;
  Supervision supervision;
  std::vector<DeviceSettings> devices;
  bool best_device = false;  // No device was configured, so the best one found replaces "cpu0".
  std::vector<ModelSettings> models;
  bool serve_store = true;
  // For each model in the store that `models` does not name. It has no name or source, and no
  // devices if the store is not served.
  ModelSettings stored_models{.context_is_limit = true, .on_demand = true, .configured = false};
  Origins origins;
};

const std::vector<std::string>& LogLevels();
const std::vector<std::string>& KvCacheTypes();

// Under $XDG_DATA_HOME or $HOME.
absl::StatusOr<std::filesystem::path> DefaultStore();

// Fills in defaults (the store, a CPU device, models' names and devices), and checks the
// constraints that span several settings. The rest of the daemon trusts the result.
absl::Status CompleteSettings(Settings& settings);

bool IsCpu(const DeviceSettings& device);

// Sets `threads` for the CPU devices that have none, so that together they stay within a quota of
// that many CPUs. `cores_of` gives the threads that a device would run without a quota.
void DivideCpuQuota(std::vector<DeviceSettings>& devices, double quota,
                    const std::function<int(const DeviceSettings&)>& cores_of);

// Whether a worker can keep running, or a model can stay loaded, when its settings change from `a`
// to `b`.
bool SameWorkerSettings(const DeviceSettings& a, const DeviceSettings& b);
bool SameLoadSettings(const ModelSettings& a, const ModelSettings& b);

// For a reload: resets the keys in `next` that need a restart to their running values, and returns
// the names of those that differed. Fails if the result would turn authentication off.
absl::StatusOr<std::vector<std::string>> KeepWhatNeedsRestart(const Settings& running,
                                                              Settings& next);

// Replaces the default device "cpu0" with another llama.cpp device. `best_device` must be set.
void UseBestDevice(Settings& settings, const std::string& name, const std::string& backend);

}  // namespace drover
