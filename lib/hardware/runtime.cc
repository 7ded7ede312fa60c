#include "lib/hardware/runtime.h"

#include <sys/stat.h>
#include <unistd.h>
#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "lib/errors/failure.h"
#include "proto/wire.h"

namespace drover {

std::string RuntimeName() { return absl::StrCat("llama-b", wire::kLlamaBuild); }

std::filesystem::path RuntimeHome(const std::filesystem::path& store) {
  return store / "runtime" / RuntimeName();
}

std::string WhyRuntimeIsUnusable(const std::filesystem::path& store) {
  const std::filesystem::path home = RuntimeHome(store);
  for (const std::filesystem::path& folder : {home, home.parent_path(), store}) {
    struct stat info{};
    if (stat(folder.c_str(), &info) != 0)
      return errno == EACCES ? absl::StrCat("this user cannot look into ", store.string()) : "";
    if (info.st_uid != 0 && info.st_uid != geteuid())
      return absl::StrCat("the runtime in ", store.string(),
                          " is another user's, and is not loaded; run as that user, or give the "
                          "store to this one with chown -R");
  }
  return "";
}

std::vector<std::filesystem::path> Runtimes(const std::filesystem::path& store) {
  std::vector<std::filesystem::path> folders;
  if (store.empty()) return folders;
  if (WhyRuntimeIsUnusable(store).empty()) folders.push_back(RuntimeHome(store));
  folders.push_back(RuntimeHome(BesideThisProgram("../lib/drover").lexically_normal()));
  std::erase_if(folders, [](const std::filesystem::path& folder) {
    std::error_code error;
    return !std::filesystem::is_directory(folder, error);
  });
  return folders;
}

bool HasBackend(const std::filesystem::path& folder, std::string_view device) {
  const std::string kind = absl::StrReplaceAll(
      absl::AsciiStrToLower(device.substr(0, device.find_first_of("0123456789"))),
      {{"rocm", "hip"}, {"htp", "hexagon"}, {"gpuopencl", "opencl"}});
  const auto has = [&](const char* ending) {
    std::error_code error;
    return std::filesystem::exists(folder / absl::StrCat("libggml-", kind, ending), error);
  };
  return kind == "cpu" || has(".so") || has(".so.0");
}

std::filesystem::path FindRuntime(const std::filesystem::path& store, std::string_view backend) {
  for (const std::filesystem::path& folder : Runtimes(store)) {
    if (HasBackend(folder, backend)) return folder;
  }
  return "";
}

void UseLibraries(const std::filesystem::path& folder, ChildSpec& worker) {
  worker.environment.push_back(absl::StrCat(wire::kLlamaDirVariable, "=", folder.string()));
  if (folder.empty()) return;
  const char* ours = std::getenv("LD_LIBRARY_PATH");
  const std::string rest = ours != nullptr && *ours != 0 ? absl::StrCat(":", ours) : "";
  worker.environment.push_back(absl::StrCat("LD_LIBRARY_PATH=", folder.string(), rest));
}

absl::Status CheckReleaseGlibc(std::string_view machine, const std::string& glibc) {
  constexpr const char* kArm64Glibc = "2.38";
  if (machine != "arm64" || strverscmp(glibc.c_str(), kArm64Glibc) >= 0) return absl::OkStatus();
  return Failure(Reason::kUnsupported, "llama.cpp's official arm64 releases need glibc ",
                 kArm64Glibc, ", and this machine has ", glibc,
                 "; keep the build that Drover came with, or build ", RuntimeName(),
                 " here and install its archive");
}

}  // namespace drover
