// Puts a runtime in a store. The daemon has no call for this: it would let a client run its own
// code.
#pragma once

#include <filesystem>
#include <istream>

#include "lib/download/control.h"
#include "lib/hardware/backends.h"

namespace drover {

struct RuntimeOrder {
  std::filesystem::path store;
  std::filesystem::path worker_program;
  std::string url;
  std::istream* archive = nullptr;  // In place of `url`.
  std::string sha256;               // In hex, or empty for any.
};

// Returns the devices that it can drive. The runtime that was there is replaced in one step, and
// only once a worker has loaded the new one.
absl::StatusOr<std::vector<Backend>> InstallRuntime(const RuntimeOrder& order,
                                                    const FetchControl& control);

// False if there was none.
absl::StatusOr<bool> RemoveRuntime(const std::filesystem::path& store);

}  // namespace drover
