#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/download/control.h"

namespace drover {

struct HubFile {
  std::string path;
  uint64_t size = 0;
  std::string sha256;  // The hub gives one only for large files.
};

// A Hugging Face hub. Every call blocks.
struct Hub {
  // Reads HF_ENDPOINT and HF_TOKEN.
  static Hub FromEnvironment();

  absl::StatusOr<std::vector<HubFile>> List(const std::string& repo,
                                            const FetchControl& control) const;

  // Leaves the file in `folder`, checked against its size and checksum. Goes on from what an
  // earlier call left there.
  absl::Status Download(const std::string& repo, const HubFile& file,
                        const std::filesystem::path& folder, const FetchControl& control) const;

  std::string endpoint;
  std::string token;
};

}  // namespace drover
