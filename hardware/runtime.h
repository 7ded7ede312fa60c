// A runtime is a build of llama.cpp that workers use in place of the one that they were linked to.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "process/child.h"

namespace drover {

// "llama-b9222".
std::string RuntimeName();
// Where an installed one is. Its name has the version, so a release that needs another ignores it.
std::filesystem::path RuntimeHome(const std::filesystem::path& store);
// A file in it, with its archive's SHA-256.
inline constexpr const char* kRuntimeStamp = ".sha256";

// The store's, or else one that came with the programs, or else "". A GPU needs one that has a
// backend for GPUs.
std::filesystem::path FindRuntime(const std::filesystem::path& store, bool for_gpu);

// Makes a worker load the libraries in `folder`, and check that it did. "" changes nothing.
void UseLibraries(const std::filesystem::path& folder, ChildSpec& worker);

// What to tell an operator whose build has these instruction sets, or "" if it is good enough.
std::string AdviceOnBuild(std::span<const std::string> built, const std::filesystem::path& store);

}  // namespace drover
