#include "client/cli/local.h"

#include <sys/sysinfo.h>
#include <unistd.h>
#include <cstring>
#include <iostream>
#include "absl/strings/str_format.h"
#include "client/cli/output.h"
#include "hardware/backends.h"
#include "hardware/npus.h"
#include "process/proc.h"
#include "text/display.h"

namespace drover::cli {
namespace {

constexpr std::string_view kDoctorUsage =
    R"(Usage: drover doctor [--config FILE | --runner PROFILE [--mode MODE] -- COMMAND... | --server PROFILE -- COMMAND...]

With no flags, it checks this machine's devices. With droverd's flags, it starts each vendor's
program, sends it requests, and shows what it takes each part of the output for.
)";

struct Survey {
  std::vector<std::vector<std::string>> rows = {{"DEVICE", "KIND", "MEMORY", "DESCRIPTION"}};
  std::string problems;
  std::string config;
};

void AddBackends(Survey& survey) {
  const absl::StatusOr<std::vector<Backend>> backends =
      ListBackends(BesideThisProgram("drover-worker"));
  if (!backends.ok()) absl::StrAppend(&survey.problems, backends.status().message(), "\n");
  std::vector<Backend> list = backends.value_or(std::vector<Backend>());
  const std::optional<Backend> best = BestGpu(list);
  std::ranges::stable_partition(list, [](const Backend& backend) { return backend.kind == "cpu"; });
  if (struct sysinfo machine{}; list.empty() && sysinfo(&machine) == 0) {
    survey.rows.push_back({"CPU", "cpu", FormatBytes(uint64_t{machine.totalram} * machine.mem_unit),
                           "llama.cpp is not available"});
  }
  int gpus = 0;
  for (const Backend& backend : list) {
    const bool chosen = best ? best->name == backend.name : backend.kind == "cpu";
    survey.rows.push_back({backend.name, backend.kind, FormatBytes(backend.memory),
                           backend.description + (chosen ? " (the default)" : "")});
    absl::StrAppendFormat(&survey.config, "\n# %s\n[[device]]\nname = \"%s\"\nbackend = \"%s\"\n",
                          backend.description,
                          backend.kind == "cpu" ? "cpu0" : absl::StrCat("gpu", gpus++),
                          backend.name);
  }
}

void AddNpus(Survey& survey) {
  int count = 0;
  for (const Npu& npu : FindNpus()) {
    survey.rows.push_back({npu.where, "npu", "-", npu.name});
    if (!npu.problem.empty()) absl::StrAppend(&survey.problems, npu.name, ": ", npu.problem, "\n");
    if (npu.engine.empty()) {
      absl::StrAppend(
          &survey.config, "\n# ", npu.name,
          " has no profile. A llama.cpp build for it, named in `llama_dir`, shows it as a GPU.\n");
      continue;
    }
    absl::StrAppendFormat(
        &survey.config, "\n# %s\n[[device]]\nname = \"npu%d\"\nengine = \"%s\"\nbackend = \"%d\"\n",
        npu.name, count++, npu.engine, npu.index);
    if (npu.index == 0)
      absl::StrAppendFormat(&survey.config,
                            "\n[[model]]\n[model.%s]\nprofile = \"%s\"\ncommand = %s  # Yours.\n",
                            npu.engine, npu.profile, npu.command);
  }
}

Survey SurveyMachine() {
  Survey survey;
  AddBackends(survey);
  AddNpus(survey);
  std::cout << Table(survey.rows) << survey.problems;
  return survey;
}

}  // namespace

ExitCode Devices() {
  const Survey survey = SurveyMachine();
  std::cout << "\nTo use them, in drover.toml:\n" << survey.config;
  return kOk;
}

ExitCode Doctor(const std::vector<std::string>& flags) {
  if (!flags.empty() && (flags[0] == "--help" || flags[0] == "-h")) {
    std::cout << kDoctorUsage;
    return kOk;
  }
  const bool sound = SurveyMachine().problems.empty();
  if (flags.empty()) return sound ? kOk : kFailed;
  std::cout << '\n' << std::flush;
  const std::string worker = BesideThisProgram("drover-worker");
  std::vector<const char*> argv = {worker.c_str(), "doctor"};
  for (const std::string& flag : flags) argv.push_back(flag.c_str());
  argv.push_back(nullptr);
  execv(worker.c_str(), const_cast<char* const*>(argv.data()));
  return Report(absl::ErrnoToStatus(errno, "cannot run " + worker));
}

}  // namespace drover::cli
