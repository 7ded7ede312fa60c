#include "daemon/store/origin.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "lib/download/files.h"

namespace drover {
namespace {

constexpr std::string_view kOriginFile = ".origin";

}  // namespace

Origin Origin::Of(const HubSnapshot& snapshot, const Selection& selection) {
  Origin origin{snapshot.commit};
  const auto add = [&](const HubFile& file) {
    const std::string& id = file.sha256.empty() ? file.id : file.sha256;
    origin.files[file.path] = id.empty() ? snapshot.commit : id;
  };
  std::ranges::for_each(selection.weights, add);
  std::ranges::for_each(selection.settings, add);
  if (selection.projector) add(*selection.projector);
  return origin;
}

std::optional<Origin> Origin::Read(const std::filesystem::path& folder) {
  try {
    const nlohmann::json json = nlohmann::json::parse(std::ifstream(folder / kOriginFile));
    return Origin{json.at("commit"), json.at("files")};
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

absl::Status Origin::Write(const std::filesystem::path& folder) const {
  const nlohmann::json json = {{"commit", commit}, {"files", files}};
  return std::ofstream(folder / kOriginFile) << json.dump(1) << '\n'
                                             << std::flush
             ? absl::OkStatus()
             : DiskError("write", folder / kOriginFile, errno);
}

}  // namespace drover
