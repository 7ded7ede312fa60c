#include <iostream>

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "lib/download/meter.h"
#include "lib/text/display.h"
#include "lib/text/utf8.h"

namespace drover::cli {

ExitCode Models(const Client& client, bool json) {
  const auto list = client.ListModels({}, QuickCall());
  if (!list.ok()) return Report(list.status());
  if (json) {
    std::cout << ToJson(*list);
    return kOk;
  }
  std::vector<std::vector<std::string>> rows = {
      {"NAME", "STATE", "CONTEXT", "CAPABILITIES", "DEVICES", "SOURCE"}};
  std::string errors;
  for (const v1::Model& model : list->models()) {
    const std::string capabilities =
        absl::StrJoin(model.capabilities(), ",", [](std::string* out, int capability) {
          *out += EnumWord(v1::Capability_Name(capability), "CAPABILITY_");
        });
    rows.push_back({model.name(), EnumWord(v1::ModelState_Name(model.state()), "MODEL_STATE_"),
                    model.context_size() > 0 ? absl::StrCat(model.context_size()) : "-",
                    capabilities.empty() ? "-" : capabilities, absl::StrJoin(model.devices(), ","),
                    Printable(model.source())});
    if (!model.error().empty()) absl::StrAppend(&errors, model.error(), "\n");
  }
  std::cout << Table(rows) << errors;
  return kOk;
}

ExitCode Pull(const Client& client, const std::string& reference) {
  v1::PullModelRequest request;
  request.set_reference(ToValidUtf8(reference));
  std::string path;
  const absl::Status status = [&] {
    ProgressMeter meter;
    return client.PullModel(request, [&](const v1::PullModelResponse& progress) {
      path = progress.path();
      if (path.empty()) meter.Show(progress.step(), progress.done_bytes(), progress.total_bytes());
      return true;
    });
  }();
  if (!status.ok()) return Report(status);
  std::cout << path << '\n';
  return kOk;
}

ExitCode Remove(const Client& client, const std::string& reference) {
  v1::RemoveModelRequest request;
  request.set_reference(ToValidUtf8(reference));
  const auto response = client.RemoveModel(request);
  if (!response.ok()) return Report(response.status());
  std::cout << "freed " << FormatBytes(response->freed_bytes()) << '\n';
  return kOk;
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
