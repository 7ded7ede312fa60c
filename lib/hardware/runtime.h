// A runtime is a build of llama.cpp that workers load instead of the one that they were linked to.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lib/process/child.h"

namespace drover {

// The directory name of the runtime that this release needs, such as "llama-b9222".
std::string RuntimeName();
// The directory of the runtime installed in `store`. Its name includes the llama.cpp version, so a
// release that needs another version ignores it.
std::filesystem::path RuntimeHome(const std::filesystem::path& store);
// A file in that directory, which holds the SHA-256 of the archive that was installed.
inline constexpr const char* kRuntimeStamp = ".sha256";

// The runtime directories that exist and may be loaded, in order of preference: the store's, then
// the one bundled with the programs.
std::vector<std::filesystem::path> Runtimes(const std::filesystem::path& store);
// Whether the build in `folder` has a backend library for a device such as "CPU" or "Vulkan0". The
// library may still fail to load.
bool HasBackend(const std::filesystem::path& folder, std::string_view device);
// The first of Runtimes(store) that has a library for `backend`, or "".
std::filesystem::path FindRuntime(const std::filesystem::path& store, std::string_view backend);
// Why the store's runtime must not be loaded even if it exists, or "" if it may be. Whoever owns
// its directories could run code as this user, so the owner must be root or this user.
std::string WhyRuntimeIsUnusable(const std::filesystem::path& store);

// Sets a worker's environment so that it loads the libraries in `folder`, and checks that it did.
// An empty `folder` leaves it with the linked libraries.
void UseLibraries(const std::filesystem::path& folder, ChildSpec& worker);

// Fails if llama.cpp's official release for `machine` ("x64" or "arm64") needs a later C library
// than `glibc`, such as "2.36".
absl::Status CheckReleaseGlibc(std::string_view machine, const std::string& glibc);

}  // namespace drover
