#include "config/toml_file.h"

#include <cstring>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "config/engines.h"
#include "config/model_section.h"
#include "config/table_reader.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

constexpr size_t kMaxConfigBytes = size_t{1} << 20;

void ReadAddress(TableReader& in, std::string_view key, std::string& out, bool may_be_off) {
  in.Text(key, out);
  if (may_be_off && IsOff(out)) return;
  const absl::StatusOr<Address> address = ParseAddress(out);
  in.Check(key, address.status());
  if (in.Has(key) && address.ok() && !address->socket_path.empty()) {
    out = "unix:" + in.Resolve(address->socket_path).string();
  }
}

void ReadListeners(TableReader& in, Settings& settings) {
  ReadAddress(in, "grpc", settings.grpc, /*may_be_off=*/false);
  ReadAddress(in, "http", settings.http, /*may_be_off=*/true);
  in.Bool("allow_unauthenticated", settings.allow_unauthenticated);
  in.Path("keys_file", settings.keys_file);
  in.Table("tls", [&](TableReader& part) {
    part.Path("certificate", settings.tls.certificate);
    part.Path("key", settings.tls.key);
    part.Path("client_ca", settings.tls.client_ca);
  });
  in.List("cors_origins", settings.cors_origins);
  for (std::string& origin : settings.cors_origins) {
    const absl::StatusOr<std::string> parsed = ParseOrigin(origin);
    in.Check("cors_origins", parsed.status());
    origin = parsed.value_or("");
  }
  in.List("allowed_hosts", settings.allowed_hosts);
  for (std::string& host : settings.allowed_hosts) {
    host = absl::AsciiStrToLower(absl::StripAsciiWhitespace(host));
    if (host.empty() || host.find_first_of(":/*, ") != std::string::npos) {
      in.Check("allowed_hosts", Failure(Reason::kInvalidArgument, "the host ", Quoted(host),
                                        " must be a bare name, with no scheme, port or wildcard"));
    }
  }
}

void ReadLimits(TableReader& in, Limits& limits) {
  in.Int("queue_size", limits.queue_size, 0, 100'000);
  in.Duration("queue_timeout", limits.queue_timeout, absl::Milliseconds(10));
  in.Size("request_size", limits.request_size, 1000, 32 << 20);
  in.Size("stream_buffer", limits.stream_buffer, 1000, 1 << 30);
  in.Size("response_store", limits.response_store, 0, uint64_t{16} << 30);
  in.Duration("stream_keepalive", limits.stream_keepalive, absl::Milliseconds(10));
  in.Int("http_connections", limits.http_connections, 1, 100'000);
  in.Int("grpc_connections", limits.grpc_connections, 1, 100'000);
  in.Duration("header_timeout", limits.header_timeout, absl::Milliseconds(100));
  in.Duration("idle_timeout", limits.idle_timeout, absl::Milliseconds(100));
  in.Duration("model_turn", limits.model_turn, absl::Milliseconds(10));
}

void ReadBackground(TableReader& in, BackgroundSettings& background) {
  in.Size("quota", background.quota, 0, uint64_t{1} << 40);
  in.Duration("expiry", background.expiry, absl::Seconds(1));
  in.Int("concurrency", background.concurrency, 1, 1024);
}

void ReadSupervision(TableReader& in, Supervision& rules) {
  const absl::Duration least = absl::Milliseconds(100);
  in.Duration("heartbeat_timeout", rules.heartbeat_timeout, least);
  in.Duration("stall_timeout", rules.stall_timeout, least);
  in.Duration("load_timeout", rules.load_timeout, least);
  in.Duration("probe_interval", rules.probe_interval, least);
  in.Duration("kill_timeout", rules.kill_timeout, least);
  in.Duration("drain_timeout", rules.drain_timeout, absl::ZeroDuration());
  in.Duration("shutdown_delay", rules.shutdown_delay, absl::ZeroDuration());
  in.Duration("backoff_initial", rules.backoff_initial, absl::Milliseconds(1));
  in.Duration("backoff_max", rules.backoff_max, absl::Milliseconds(1));
  in.Duration("healthy_after", rules.healthy_after, least);
  in.Int("quarantine_crashes", rules.quarantine_crashes, 0, 1000);
  in.Duration("quarantine_window", rules.quarantine_window, least);
  in.Duration("quarantine_retry", rules.quarantine_retry, least);
  in.Duration("reset_timeout", rules.reset_timeout, least);
  in.Int("poison_crashes", rules.poison_crashes, 1, 1000);
}

void ReadDevice(TableReader& in, DeviceSettings& device) {
  in.RecordOrigins(device.origins);
  in.Require("name");
  in.Text("name", device.name);
  std::vector<std::string> engines;
  engines.reserve(kEngines.size());
  for (const EngineTraits& engine : kEngines) engines.emplace_back(engine.name);
  in.Choice("engine", device.engine, engines);
  in.Text("backend", device.backend);
  in.CpuSet("cpus", device.cpus);
  in.Int("threads", device.threads, 0, 512);
  in.Choice("kernels", device.kernels,
            {"auto", "off", "avx512-vnni", "avx512", "avx2", "sse4", "sse2", "neon-dot", "neon"});
  in.Path("llama_dir", device.llama_dir);
  in.Size("memory_limit", device.memory_limit, 1'000'000, 100'000'000'000'000);
  in.Size("memory_budget", device.memory_budget, 100'000, 100'000'000'000'000);
  in.List("reset_command", device.reset_command);
  if (!device.reset_command.empty() && device.reset_command[0].find('/') != std::string::npos) {
    device.reset_command[0] = in.Resolve(device.reset_command[0]);
  }
}

void ReadDaemon(TableReader& in, Settings& settings) {
  in.RecordOrigins(settings.origins);
  ReadListeners(in, settings);
  in.Path("store", settings.store);
  in.Bool("serve_store", settings.serve_store);
  in.Size("disk_cache", settings.disk_cache, 0, uint64_t{1} << 40);
  in.Path("worker_program", settings.worker_program);
  in.Choice("log_level", settings.log_level, LogLevels());
  in.Bool("log_prompts", settings.log_prompts);
  in.Table("limits", [&](TableReader& part) { ReadLimits(part, settings.limits); });
  in.Table("background", [&](TableReader& part) { ReadBackground(part, settings.background); });
  in.Table("supervision", [&](TableReader& part) { ReadSupervision(part, settings.supervision); });
}

}  // namespace

absl::StatusOr<std::string> ReadConfigText(const std::filesystem::path& file) {
  std::ifstream in(file, std::ios::binary);
  std::string text(kMaxConfigBytes + 1, '\0');
  if (in) in.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!in.is_open() || in.bad()) {
    return Failure(Reason::kInvalidArgument, "cannot read ", file.string(), ": ",
                   std::strerror(errno));
  }
  text.resize(in.gcount());
  if (text.size() > kMaxConfigBytes) {
    return Failure(Reason::kInvalidArgument, file.string(),
                   " is over 1 MiB; is it the right file?");
  }
  if (text.find('\0') != std::string::npos) {
    return Failure(Reason::kInvalidArgument, file.string(),
                   " is UTF-16 or not text; save it as UTF-8");
  }
  return std::string(absl::StripPrefix(text, "\xEF\xBB\xBF"));
}

absl::StatusOr<Settings> ReadConfigFile(const std::filesystem::path& file) {
  ASSIGN_OR_RETURN(const std::string text, ReadConfigText(file));
  ASSIGN_OR_RETURN(const toml::table table, ParseToml(text, file));
  Settings settings;
  TableReader in(table, file);
  ReadDaemon(in, settings);
  in.Table("stored_models",
           [&](TableReader& part) { ReadStoredModels(part, settings.stored_models); });
  in.Tables("device",
            [&](TableReader& part) { ReadDevice(part, settings.devices.emplace_back()); });
  in.Tables("model", [&](TableReader& part) { ReadModel(part, settings.models.emplace_back()); });
  RETURN_IF_ERROR(in.Finish());
  return settings;
}

std::vector<v1::Setting> ListSettings(ModelSettings model) {
  std::erase_if(model.devices,
                [&](const std::string& name) { return std::ranges::count(model.fallback, name); });
  std::vector<v1::Setting> settings =
      TableReader::ListValues(model.origins, [&](TableReader& in) { ReadModel(in, model); });
  for (v1::Setting& setting : settings) {
    if (setting.origin() == "default" && setting.key().starts_with(model.engine + "."))
      setting.set_origin("profile");
  }
  return settings;
}

std::vector<SettingsSection> ListSettings(Settings settings) {
  if (settings.http.empty()) settings.http = "off";
  std::vector<SettingsSection> sections;
  const auto add = [&](const char* header, auto read, auto& part) {
    sections.push_back(
        {header, TableReader::ListValues(part.origins, [&](TableReader& in) { read(in, part); })});
  };
  add("", ReadDaemon, settings);
  add("[stored_models]", ReadStoredModels, settings.stored_models);
  for (DeviceSettings& device : settings.devices) add("[[device]]", ReadDevice, device);
  for (const ModelSettings& model : settings.models)
    sections.push_back({"[[model]]", ListSettings(model)});
  return sections;
}

}  // namespace drover
