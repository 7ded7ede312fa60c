// A runtime is a build of llama.cpp that workers use in place of the one that they were linked to.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lib/process/child.h"

namespace drover {

// "llama-b9222".
std::string RuntimeName();
// Where an installed one is. Its name has the version, so a release that needs another ignores it.
std::filesystem::path RuntimeHome(const std::filesystem::path& store);
// A file in it, with its archive's SHA-256.
inline constexpr const char* kRuntimeStamp = ".sha256";

// The store's, and then one that came with the programs, as far as they are there and may be used.
std::vector<std::filesystem::path> Runtimes(const std::filesystem::path& store);
// Whether a build has a library for a device such as "CPU" or "Vulkan0". That may yet fail to load.
bool HasBackend(const std::filesystem::path& folder, std::string_view device);
// The first of them that has one, or "".
std::filesystem::path FindRuntime(const std::filesystem::path& store, std::string_view backend);
// Why the store's is not among them although it may be there, or "". Whoever owns its folders could
// run code as us, so that must be root or this user.
std::string RuntimeOutOfReach(const std::filesystem::path& store);

// Makes a worker load the libraries in `folder`, and check that it did. "" changes nothing.
void UseLibraries(const std::filesystem::path& folder, ChildSpec& worker);

}  // namespace drover
