// The commands for the daemon's store.
#include "absl/time/clock.h"
#include "client/cli/output.h"
#include "lib/download/meter.h"
#include "lib/text/display.h"
#include "lib/text/utf8.h"

namespace drover::cli {
namespace {

std::string Ago(const google::protobuf::Timestamp& time) {
  const absl::Duration age = absl::Now() - absl::FromUnixSeconds(time.seconds());
  for (const auto& [unit, name] : {std::pair(absl::Hours(24), " day"),
                                   {absl::Hours(1), " hour"},
                                   {absl::Minutes(1), " minute"}}) {
    if (const int64_t count = age / unit; count > 0)
      return absl::StrCat(count, name, count > 1 ? "s ago" : " ago");
  }
  return "just now";
}

std::string StoreTable(const v1::ListStoredModelsResponse& list) {
  if (list.models().empty()) return "The store is empty. Try: drover pull hf:OWNER/REPO\n";
  TableRows rows = {{"NAME", "SIZE", "QUANT", "LAST USED"}};
  for (const v1::StoredModel& model : list.models()) {
    rows.push_back({model.name(), FormatBytes(model.size_bytes()), model.quantization(),
                    model.has_last_used() ? Ago(model.last_used()) : "never"});
  }
  return Table(rows);
}

}  // namespace

ExitCode List(const Client& client, bool json) {
  // The daemon first reads the headers of files that are new to it.
  return Print(client.ListStoredModels({}, {.timeout = absl::Minutes(5)}), json, StoreTable);
}

absl::StatusOr<v1::PullModelResponse> PullWithProgress(const Client& client,
                                                       const std::string& reference) {
  v1::PullModelRequest request;
  request.set_reference(ToValidUtf8(reference));
  v1::PullModelResponse last;
  ProgressMeter meter;
  absl::Status status = client.PullModel(request, [&](const v1::PullModelResponse& progress) {
    last = progress;
    if (last.path().empty()) meter.Show(last.step(), last.done_bytes(), last.total_bytes());
    return true;
  });
  if (!status.ok()) return status;
  return last;
}

ExitCode Pull(const Client& client, const std::string& reference, bool json) {
  return Print(PullWithProgress(client, reference), json, [](const v1::PullModelResponse& pulled) {
    std::cerr << (pulled.model().empty()
                      ? "The daemon is not set to serve its store. Add the model to its settings.\n"
                      : absl::StrCat("Requests can name it ", pulled.model(), "\n"));
    return pulled.path() + "\n";
  });
}

ExitCode Remove(const Client& client, const std::string& model, bool json) {
  v1::RemoveModelRequest request;
  request.set_reference(ToValidUtf8(model));
  return Print(client.RemoveModel(request), json, [](const v1::RemoveModelResponse& removed) {
    return absl::StrCat("freed ", FormatBytes(removed.freed_bytes()), "\n");
  });
}

}  // namespace drover::cli
