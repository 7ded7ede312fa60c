#include "daemon/app/preflight.h"

#include <unistd.h>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "config/engines.h"
#include "daemon/chat/prompt/format.h"
#include "daemon/service/provisioner.h"
#include "daemon/supervisor/memory_shares.h"
#include "daemon/supervisor/residency.h"
#include "lib/download/files.h"
#include "lib/errors/macros.h"
#include "lib/process/proc.h"
#include "lib/text/display.h"

namespace drover {
namespace {

using ModelProblems = std::map<std::string, absl::Status>;

uint64_t MachineRam() {
  return WithinCgroupLimit(static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE));
}

absl::Status CheckFile(const ModelSettings& model, const Store& store, const FetchControl& control,
                       SourceFiles& files) {
  if (TraitsOf(model.engine).runs_profiles) files[model.source_key()] = ModelFile{model.source};
  if (!files.contains(model.source_key())) {
    ASSIGN_OR_RETURN(const ModelReference reference, ParseSourceKey(model.source_key()));
    ASSIGN_OR_RETURN(const std::optional<StoredModel> stored,
                     CatchingDiskErrors([&] { return store.Preview(reference, control); }));
    files[model.source_key()] = stored ? std::optional(FileOf(*stored)) : std::nullopt;
  }
  return CheckContext(model, files[model.source_key()].value_or(ModelFile()).footprint);
}

// Renders one user message. A template may refuse that on purpose, but must not fail on it.
absl::Status CheckTemplate(const std::string& source) {
  wire::ModelDescription model;
  model.set_chat_template(source);
  model.set_bos_id(0);
  model.set_eos_id(0);
  model.add_markers()->set_text("<s>");
  Conversation conversation;
  conversation.messages.emplace_back().set_role("user");
  conversation.messages.back().set_content("Hello");
  const ChatFormat format(model);
  const absl::Status status =
      format.status().ok() ? format.Prompt(conversation, absl::Now()).status() : format.status();
  return status.ok() || Is(status, Reason::kTemplateRefused)
             ? absl::OkStatus()
             : WithContext(status, "its chat_template does not work");
}

// The template is not known yet, so the fields that are not set get a stand-in.
absl::Status CheckCorrections(const v1::ReplyFormat& corrections) {
  v1::ReplyFormat format = GenericCallFormat();
  format.set_reasoning_open("<think>");
  format.set_reasoning_close("</think>");
  format.set_argument("{key}={value}");
  format.MergeFrom(corrections);
  return CheckReplyFormat(format);
}

void CheckCpus(const Settings& settings, ModelProblems& problems) {
  const int64_t count = sysconf(_SC_NPROCESSORS_CONF);
  for (const DeviceSettings& device : settings.devices) {
    if (device.cpus.empty() || std::ranges::min(device.cpus) < count) continue;
    for (const ModelSettings& model : settings.models) {
      if (std::ranges::count(model.devices, device.name) == 0) continue;
      problems[model.name].Update(Failure(Reason::kBadSettings, "the `cpus` of device ",
                                          device.name, " do not exist; this machine has 0 to ",
                                          count - 1));
    }
  }
}

std::vector<PlacedModel> ModelsOn(const DeviceSettings& device, const Settings& settings,
                                  const SourceFiles& files) {
  std::vector<PlacedModel> placed;
  for (const ModelSettings& model : settings.models) {
    if (std::ranges::count(model.devices, device.name) == 0) continue;
    const auto file = files.find(model.source_key());
    placed.emplace_back(ModelAssignment{.settings = std::make_shared<ModelSettings>(model),
                                        .file = file == files.end() ? std::nullopt : file->second,
                                        .pinned = !model.on_demand},
                        IsCpu(device));
  }
  return placed;
}

// Works out each device's budget as the pool would.
void CheckMemory(const Settings& settings, const SourceFiles& files, const GpuInfo& gpus,
                 ModelProblems& problems) {
  std::vector<std::vector<PlacedModel>> models;
  std::vector<DeviceInfo> infos;
  std::vector<RamUser> users;
  for (const DeviceSettings& device : settings.devices) {
    const auto gpu = gpus.find(absl::AsciiStrToLower(device.backend));
    infos.push_back(IsCpu(device)       ? DeviceInfo{.memory = MachineRam(), .uses_ram = true}
                    : gpu != gpus.end() ? gpu->second
                                        : DeviceInfo());
    models.push_back(ModelsOn(device, settings, files));
    if (infos.back().uses_ram) users.push_back({models.back(), device.memory_budget});
  }
  const std::vector<uint64_t> shares = DivideRam(users, DefaultBudget(MachineRam()));
  for (size_t i = 0, user = 0; i < models.size(); ++i) {
    const DeviceSettings& device = settings.devices[i];
    const uint64_t share = infos[i].uses_ram ? shares[user++] : 0;
    FindOversized(models[i], BudgetOf(device, infos[i].memory, users.size() > 1 ? share : 0));
    for (const PlacedModel& model : models[i]) {
      if (model.too_large().empty()) continue;
      problems[model.name()].Update(
          Failure(Reason::kModelTooLarge, "on device ", device.name, ", ", model.too_large()));
    }
  }
}

}  // namespace

absl::StatusOr<SourceFiles> Preflight(const Settings& settings, const Store& store,
                                      const GpuInfo& gpus, std::span<const ModelStatus> running,
                                      const FetchControl& control) {
  SourceFiles files;
  ModelProblems problems;
  for (const ModelSettings& model : settings.models)
    problems[model.name] = CheckFile(model, store, control, files);
  RETURN_IF_ERROR(control.Check());
  CheckMemory(settings, files, gpus, problems);
  CheckCpus(settings, problems);
  for (const ModelSettings& model : settings.models) {
    const auto old = std::ranges::find(running, model.name,
                                       [](const ModelStatus& one) { return one.settings->name; });
    absl::Status problem = problems[model.name];
    if (old != running.end() && !old->problem.ok() && SameLoadSettings(*old->settings, model))
      problem = absl::OkStatus();
    if (!model.chat_template.empty() &&
        (old == running.end() || old->settings->chat_template != model.chat_template)) {
      problem.Update(CheckTemplate(model.chat_template));
    }
    problem.Update(CheckCorrections(model.reply_format));
    if (!problem.ok())
      return Failure(Reason::kBadSettings, "model ", Quoted(model.name), ": ",
                     Printable(problem.message()));
  }
  return files;
}

}  // namespace drover
