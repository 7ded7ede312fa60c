#include <iostream>

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "lib/text/display.h"
#include "lib/text/utf8.h"

namespace drover::cli {
namespace {

std::string StateOf(const v1::Model& model) {
  return EnumWord(v1::ModelState_Name(model.state()), "MODEL_STATE_");
}

std::string CapabilitiesOf(const v1::Model& model) {
  return absl::StrJoin(model.capabilities(), ", ", [](std::string* out, int capability) {
    *out += EnumWord(v1::Capability_Name(capability), "CAPABILITY_");
  });
}

std::string ModelTable(const v1::ListModelsResponse& list) {
  TableRows rows = {{"NAME", "STATE", "CONTEXT", "CAPABILITIES"}};
  std::string errors;
  for (const v1::Model& model : list.models()) {
    rows.push_back({model.name(), StateOf(model),
                    model.context_size() > 0 ? absl::StrCat(model.context_size()) : "-",
                    model.capabilities().empty() ? "-" : CapabilitiesOf(model)});
    if (!model.error().empty()) absl::StrAppend(&errors, model.error(), "\n");
  }
  return Table(rows) + errors;
}

std::string LoadedTable(const v1::ListLoadedModelsResponse& list) {
  TableRows rows = {{"NAME", "DEVICE", "MEMORY", "CONTEXT", "SLOTS", "UNLOADS"}};
  for (const v1::LoadedModel& model : list.models()) {
    const absl::Duration left = absl::Ceil(SpanOf(model.unloads_in()), absl::Seconds(1));
    rows.push_back({model.name(), model.device(), FormatBytes(model.memory_bytes()),
                    absl::StrCat(model.context_size()),
                    absl::StrCat(model.running_requests(), "/", model.slots()),
                    model.pinned()           ? "never"
                    : model.has_unloads_in() ? "in " + HumanDuration(left)
                                             : "-"});
  }
  return Table(rows);
}

std::string ModelFacts(const v1::ShowModelResponse& shown) {
  const v1::Model& model = shown.model();
  TableRows facts;
  const auto add = [&](const char* name, bool known, const std::string& value) {
    if (known && !value.empty()) facts.push_back({name, Printable(value)});
  };
  add("name", true, model.name());
  add("state", true, StateOf(model));
  add("error", true, model.error());
  add("source", true, model.source());
  add("architecture", true, model.architecture());
  add("parameters", shown.parameters() > 0, FormatParameters(shown.parameters()));
  add("quantization", true, shown.quantization());
  add("size", shown.size_bytes() > 0, FormatBytes(shown.size_bytes()));
  add("trained context", shown.trained_context() > 0, absl::StrCat(shown.trained_context()));
  add("dimensions", model.dimensions() > 0, absl::StrCat(model.dimensions()));
  add("labels", true, absl::StrJoin(model.labels(), ", "));
  add("capabilities", true, CapabilitiesOf(model));
  add("tool calls", true, model.reply_format().source());
  TableRows settings = {{"SETTING", "FROM", "VALUE"}};
  for (const v1::Setting& setting : shown.settings()) {
    if (setting.key() != "name" && setting.key() != "source")
      settings.push_back({setting.key(), Printable(setting.origin()), setting.value()});
  }
  return absl::StrCat(Table(facts), "\n", Table(settings));
}

}  // namespace

ExitCode Models(const Client& client, bool json) {
  return Print(client.ListModels({}, QuickCall()), json, ModelTable);
}

ExitCode Loaded(const Client& client, bool json) {
  return Print(client.ListLoadedModels({}, QuickCall()), json, LoadedTable);
}

ExitCode Show(const Client& client, const std::string& model, bool json) {
  v1::ShowModelRequest request;
  request.set_model(ToValidUtf8(model));
  return Print(client.ShowModel(request, QuickCall()), json, ModelFacts);
}

ExitCode Load(const Client& client, const std::string& model) {
  v1::LoadModelRequest request;
  request.set_model(ToValidUtf8(model));
  const auto response = client.LoadModel(request, QuickCall());
  if (!response.ok()) return Report(response.status());
  // This loop ends, because the daemon has a timeout for both the download and the load.
  for (;; absl::SleepFor(absl::Milliseconds(50))) {
    const auto list = client.ListModels({}, QuickCall());
    if (!list.ok()) return Report(list.status());
    const auto found = std::ranges::find(list->models(), response->model(), &v1::Model::name);
    if (found == list->models().end()) return Report(absl::NotFoundError("the model was removed"));
    if (found->state() == v1::MODEL_STATE_LOADING) continue;
    if (found->state() != v1::MODEL_STATE_READY)
      return Report(absl::FailedPreconditionError(found->error().empty() ? "the model was unloaded"
                                                                         : found->error()));
    std::cout << found->name() << ": loaded\n";
    return kOk;
  }
}

ExitCode Unload(const Client& client, const std::string& model) {
  v1::UnloadModelRequest request;
  request.set_model(ToValidUtf8(model));
  const auto response = client.UnloadModel(request, QuickCall());
  if (!response.ok()) return Report(response.status());
  std::cout << response->model() << ": unloads once its running requests end\n";
  return kOk;
}

ExitCode Reload(const Client& client) {
  const auto response = client.Reload({}, {.timeout = absl::Minutes(10)});
  if (!response.ok()) return Report(response.status());
  std::cout << "reloaded\n";
  if (response->pending())
    std::cerr << "drover: some models are still switching; if one fails, the daemon logs it and "
                 "goes back to the earlier settings\n";
  if (!response->needs_restart().empty())
    std::cerr << "drover: these change only with a restart: "
              << absl::StrJoin(response->needs_restart(), ", ") << '\n';
  return kOk;
}

}  // namespace drover::cli
