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

// A client for a Hugging Face hub. Every call blocks.
struct Hub {
  // Reads HF_ENDPOINT and HF_TOKEN.
  static Hub FromEnvironment();

  absl::StatusOr<std::vector<HubFile>> List(const std::string& repo,
                                            const FetchControl& control) const;

  // Downloads the file into `folder`, and verifies its size and checksum. Resumes a partial
  // download left there by an earlier call.
  absl::Status Download(const std::string& repo, const HubFile& file,
                        const std::filesystem::path& folder, const FetchControl& control) const;

  std::string endpoint;
  std::string token;
};

}  // namespace drover
