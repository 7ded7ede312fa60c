#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "daemon/store/selection.h"

namespace drover {

// Which of the hub's files a folder in the store was made from. It is kept in that folder.
struct Origin {
  static Origin Of(const HubSnapshot& snapshot, const Selection& selection);
  // Nothing for a local import, and for a download by release 0.1.0.
  static std::optional<Origin> Read(const std::filesystem::path& folder);
  absl::Status Write(const std::filesystem::path& folder) const;

  std::string commit;
  std::map<std::string, std::string> files;  // Each path, with what identifies its contents.
};

}  // namespace drover
