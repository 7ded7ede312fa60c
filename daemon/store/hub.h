#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lib/download/control.h"

namespace drover {

struct HubFile {
  std::string path;
  uint64_t size = 0;
  std::string sha256;  // The hub gives one only for large files.
  std::string id;      // Git's id of the file, which changes with its contents.
};

// A repository at one commit.
struct HubSnapshot {
  std::string repo;
  std::string commit;
  absl::Time modified = absl::InfiniteFuture();  // The time of the commit, if the hub says.
  std::vector<HubFile> files;
};

// A client for a Hugging Face hub. Every call blocks, and retries as retry.h says. A hub that has
// never answered is not retried, so that a machine without a network gets its error at once.
struct Hub {
  // Reads HF_ENDPOINT and HF_TOKEN.
  static Hub FromEnvironment();

  // An empty `revision` is the main branch.
  absl::StatusOr<HubSnapshot> List(const std::string& repo, const std::string& revision,
                                   const FetchControl& control) const;

  // Downloads one of the snapshot's files into `folder`, and verifies its size and checksum.
  // Resumes a partial download left there by an earlier call.
  absl::Status Download(const HubSnapshot& snapshot, const HubFile& file,
                        const std::filesystem::path& folder, const FetchControl& control) const;

  std::string endpoint;
  std::string token;
  absl::Duration first_backoff = absl::Seconds(1);
};

}  // namespace drover
