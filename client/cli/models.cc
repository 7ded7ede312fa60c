#include <iostream>

#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "progress/meter.h"
#include "text/display.h"
#include "text/utf8.h"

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

}  // namespace drover::cli
