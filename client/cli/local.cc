#include "client/cli/local.h"

#include <sys/sysinfo.h>
#include <unistd.h>
#include <cstring>
#include <iostream>
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/cli/output.h"
#include "client/cli/runtime.h"
#include "config/engines.h"
#include "config/toml_file.h"
#include "lib/hardware/backends.h"
#include "lib/hardware/npus.h"
#include "lib/hardware/runtime.h"
#include "lib/process/proc.h"
#include "lib/text/display.h"

namespace drover::cli {
namespace {

constexpr std::string_view kDoctorUsage =
    R"(Usage: drover doctor [--store DIR] [--config FILE | --runner PROFILE [--mode MODE] -- COMMAND... | --server PROFILE -- COMMAND...]

It checks this machine's devices, and the build of llama.cpp. With droverd's other flags, it starts
each vendor's program, sends it requests, and shows what it takes each part of the output for.
)";

struct Findings {
  std::vector<std::vector<std::string>> rows = {{"DEVICE", "KIND", "MEMORY", "DESCRIPTION"}};
  std::string build;                 // Which kernels and which llama.cpp are in use.
  std::vector<std::string> kernels;  // The targets that this CPU can run.
  std::string problems;
  std::string config;
  bool bad_build = false;  // A configured device's llama_dir or kernels cannot be used.
};

void AddBackends(const std::filesystem::path& store, Findings& findings) {
  const std::filesystem::path runtime = FindRuntime(store, "CPU");
  const absl::StatusOr<std::vector<Backend>> backends =
      ListUsableBackends(BesideThisProgram("drover-worker"), store);
  if (!backends.ok()) absl::StrAppend(&findings.problems, backends.status().message(), "\n");
  std::vector<Backend> list = backends.value_or(std::vector<Backend>());
  const std::optional<Backend> best = BestGpu(list);
  std::ranges::stable_partition(list, [](const Backend& backend) { return backend.kind == "cpu"; });
  if (struct sysinfo machine{}; list.empty() && sysinfo(&machine) == 0) {
    findings.rows.push_back({"CPU", "cpu",
                             FormatBytes(uint64_t{machine.totalram} * machine.mem_unit),
                             "llama.cpp is not available"});
  }
  int gpus = 0;
  for (const Backend& backend : list) {
    if (backend.kind == "cpu") {
      findings.kernels = backend.kernels;
      const std::string hidden = WhyRuntimeIsUnusable(store);
      findings.build = absl::StrCat(
          "\nDrover's CPU kernels use ", backend.kernels.empty() ? "nothing" : backend.kernels[0],
          " by default; this CPU can run: ", absl::StrJoin(backend.kernels, " "), "\nllama.cpp is ",
          runtime.empty() ? "the build that Drover came with" : "that in " + runtime.string(),
          "\n");
      if (!hidden.empty()) {
        absl::StrAppend(&findings.build, "Note: ", hidden,
                        "; for what the service runs on, try `sudo -u drover drover doctor`\n");
      }
    }
    const bool chosen = best ? best->name == backend.name : backend.kind == "cpu";
    findings.rows.push_back({backend.name, backend.kind, FormatBytes(backend.memory),
                             backend.description + (chosen ? " (the default)" : "")});
    absl::StrAppendFormat(&findings.config, "\n# %s\n[[device]]\nname = \"%s\"\nbackend = \"%s\"\n",
                          backend.description,
                          backend.kind == "cpu" ? "cpu0" : absl::StrCat("gpu", gpus++),
                          backend.name);
  }
}

void AddKernelSetting(const DeviceSettings& device, Findings& findings) {
  const std::string setting = absl::StrCat(device.name, " has kernels = \"", device.kernels, "\"");
  if (device.kernels == "off" || std::ranges::count(findings.kernels, device.kernels) > 0) {
    absl::StrAppend(&findings.build, setting, "\n");
  } else {
    absl::StrAppend(&findings.problems, setting, ", which this CPU cannot run\n");
  }
}

// Checks the `llama_dir` and `kernels` settings of the config's devices.
void AddOwnBuilds(const Settings& settings, Findings& findings) {
  for (const DeviceSettings& device : settings.devices) {
    if (!TraitsOf(device.engine).uses_llama_cpp) continue;
    if (device.kernels != "auto" && !findings.kernels.empty()) AddKernelSetting(device, findings);
    if (device.llama_dir.empty()) continue;
    const std::string subject = absl::StrCat("The llama_dir of ", device.name);
    const absl::StatusOr<std::vector<Backend>> backends =
        ListBackends(BesideThisProgram("drover-worker"), device.llama_dir);
    if (!backends.ok()) {
      absl::StrAppend(&findings.problems, subject, " does not load: ", backends.status().message(),
                      "\n");
      continue;
    }
    const std::string wanted = device.backend.empty() ? "CPU" : device.backend;
    const auto found = std::ranges::find_if(*backends, [&](const Backend& backend) {
      return absl::EqualsIgnoreCase(backend.name, wanted);
    });
    if (found == backends->end()) {
      absl::StrAppend(&findings.problems, subject, " cannot drive ", Quoted(wanted), "\n");
      continue;
    }
    absl::StrAppend(&findings.build, subject, " replaces that build for this device, and drives ",
                    found->name, "\n");
  }
}

void AddNpus(Findings& findings) {
  int count = 0;
  for (const Npu& npu : FindNpus()) {
    findings.rows.push_back({npu.where, "npu", "-", npu.name});
    if (!npu.problem.empty())
      absl::StrAppend(&findings.problems, npu.name, ": ", npu.problem, "\n");
    if (npu.engine.empty()) {
      absl::StrAppend(&findings.config, "\n# ", npu.name, " has no profile. ", npu.advice, "\n");
      continue;
    }
    absl::StrAppendFormat(
        &findings.config,
        "\n# %s\n[[device]]\nname = \"npu%d\"\nengine = \"%s\"\nbackend = \"%d\"\n", npu.name,
        count++, npu.engine, npu.index);
    if (npu.index == 0)
      absl::StrAppendFormat(&findings.config,
                            "\n[[model]]\n[model.%s]\nprofile = \"%s\"\ncommand = %s  # Yours.\n",
                            npu.engine, npu.profile, npu.command);
  }
}

// Picks --store and --config out of droverd's flags. Invalid flags are left for drover-worker to
// report.
StoreFlags StoreAmong(const std::vector<std::string>& flags) {
  StoreFlags found;
  for (size_t i = 0; i < flags.size() && flags[i] != "--"; ++i) {
    for (const auto& [name, out] :
         {std::pair("--store", &found.store), {"--config", &found.config}}) {
      std::string_view rest = flags[i];
      if (!absl::ConsumePrefix(&rest, name)) continue;
      if (absl::ConsumePrefix(&rest, "=")) *out = rest;
      if (flags[i] == name && i + 1 < flags.size()) *out = flags[i + 1];
    }
  }
  return found;
}

Findings InspectMachine(const StoreFlags& where) {
  Findings findings;
  AddBackends(FindStore(where).value_or(""), findings);
  const size_t before = findings.problems.size();
  if (!where.config.empty())
    AddOwnBuilds(ReadConfigFile(where.config).value_or(Settings()), findings);
  findings.bad_build = findings.problems.size() > before;
  AddNpus(findings);
  std::cout << Table(findings.rows) << findings.problems << findings.build;
  return findings;
}

}  // namespace

ExitCode Devices() {
  const Findings findings = InspectMachine({});
  std::cout << "\nTo use them, in drover.toml:\n" << findings.config;
  return kOk;
}

ExitCode Doctor(const std::vector<std::string>& flags) {
  if (!flags.empty() && (flags[0] == "--help" || flags[0] == "-h")) {
    std::cout << kDoctorUsage;
    return kOk;
  }
  const StoreFlags where = StoreAmong(flags);
  const Findings findings = InspectMachine(where);
  if (findings.bad_build) return kFailed;
  const bool only_store = !where.store.empty() && flags.size() == (flags[0] == "--store" ? 2U : 1U);
  if (flags.empty() || only_store) return findings.problems.empty() ? kOk : kFailed;
  std::cout << '\n' << std::flush;
  const std::string worker = BesideThisProgram("drover-worker");
  std::vector<const char*> argv = {worker.c_str(), "doctor"};
  for (const std::string& flag : flags) argv.push_back(flag.c_str());
  argv.push_back(nullptr);
  execv(worker.c_str(), const_cast<char* const*>(argv.data()));
  return Report(absl::ErrnoToStatus(errno, "cannot run " + worker));
}

}  // namespace drover::cli
