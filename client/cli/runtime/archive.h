// Getting and unpacking an archive of llama.cpp.
#pragma once

#include <filesystem>
#include <istream>

#include "absl/status/statusor.h"
#include "lib/download/control.h"

namespace drover {

// The URL of the official llama.cpp release for this machine. $DROVER_LLAMA_RELEASES names a
// mirror.
std::string ReleaseUrl(bool vulkan);

// Fails if the official release is known not to load on this machine.
absl::Status CheckReleaseLoads();

absl::Status DownloadArchive(const std::string& url, const std::filesystem::path& file,
                             const FetchControl& control);
absl::Status CopyArchive(std::istream& from, const std::filesystem::path& file);

// Unpacks `file` into `folder`, and returns the subfolder that holds the libraries.
absl::StatusOr<std::filesystem::path> UnpackArchive(const std::filesystem::path& file,
                                                    const std::filesystem::path& folder);

}  // namespace drover
