// Installs a runtime (another build of llama.cpp) in a store. The daemon has no RPC for this,
// because that would let a client run arbitrary code.
#pragma once

#include <filesystem>
#include <istream>

#include "lib/download/control.h"
#include "lib/hardware/backends.h"

namespace drover {

struct InstallOptions {
  std::filesystem::path store;
  std::filesystem::path worker_program;
  std::string url;
  std::istream* archive = nullptr;  // In place of `url`.
  std::string sha256;               // The expected hash in hex. Empty skips the check.
};

// Returns the devices that the new runtime can use. Any previous runtime is replaced atomically,
// and only after a worker has loaded the new one successfully.
absl::StatusOr<std::vector<Backend>> InstallRuntime(const InstallOptions& order,
                                                    const FetchControl& control);

// Returns false if the store had no runtime.
absl::StatusOr<bool> RemoveRuntime(const std::filesystem::path& store);

}  // namespace drover
