#include "client/cli/runtime/install.h"

#include <fstream>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "client/cli/runtime/archive.h"
#include "lib/download/files.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/hardware/instructions.h"
#include "lib/hardware/runtime.h"

namespace drover {
namespace {

std::filesystem::path StagingBeside(const std::filesystem::path& home) {
  return home.parent_path() / ".partial";
}

absl::StatusOr<std::vector<Backend>> TryRuntime(const std::filesystem::path& worker_program,
                                                const std::filesystem::path& folder) {
  absl::StatusOr<std::vector<Backend>> backends = ListBackends(worker_program, folder);
  if (!backends.ok()) {
    return Failure(
        Reason::kInvalidArgument, "the build does not load: ",
        absl::StrReplaceAll(backends.status().message(), {{folder.string(), "the archive"}}));
  }
  if (backends->empty())
    return Failure(Reason::kUnsupported, "this Drover was built without llama.cpp");
  for (const Backend& backend : *backends) {
    const std::string missing =
        MissingInstructionSets(backend.instruction_sets, CpuInstructionSets());
    if (!missing.empty())
      return Failure(Reason::kInvalidArgument, "the build needs ", missing,
                     ", which this CPU lacks");
  }
  const std::vector<Backend> own =
      ListBackends(worker_program, "").value_or(std::vector<Backend>());
  if (const std::optional<Backend> lost = DeviceBrokenByRuntime(folder, *backends, own)) {
    return Failure(Reason::kInvalidArgument, "the build's backend cannot drive ", lost->name, " (",
                   lost->description,
                   "), which works now; install what it needs, such as libvulkan1, or take a build "
                   "for CPUs only (--cpu)");
  }
  return backends;
}

}  // namespace

absl::StatusOr<std::vector<Backend>> InstallRuntime(const InstallOptions& order,
                                                    const FetchControl& control) {
  const std::filesystem::path home = RuntimeHome(order.store);
  if (home.string().find_first_of(":;") != std::string::npos)
    return Failure(Reason::kInvalidArgument,
                   "no library can be loaded from a path with a colon or a semicolon, as ",
                   order.store.string(), " has");
  RETURN_IF_ERROR(CheckFormat(order.store, /*mark=*/false));
  ASSIGN_OR_RETURN(const Fd lock, LockFolder(home.parent_path(), control));
  RETURN_IF_ERROR(CheckFormat(order.store, /*mark=*/true));
  const std::filesystem::path staging = StagingBeside(home);
  Discard(staging);
  RETURN_IF_ERROR(MakeFolder(staging));
  const absl::Cleanup clean_up = [&] { Discard(staging); };

  const std::filesystem::path archive = staging / "archive";
  RETURN_IF_ERROR(order.archive != nullptr ? CopyArchive(*order.archive, archive)
                                           : DownloadArchive(order.url, archive, control));
  ASSIGN_OR_RETURN(const std::string sum, Sha256OfFile(archive, control));
  if (!order.sha256.empty() && !absl::EqualsIgnoreCase(sum, order.sha256))
    return Failure(Reason::kInvalidArgument, "the archive's SHA-256 is ", sum, ", not ",
                   order.sha256);
  ASSIGN_OR_RETURN(const std::filesystem::path found, UnpackArchive(archive, staging / "files"));
  // Test the build as it will be installed: without the rest of the archive, into which its
  // symlinks may point.
  const std::filesystem::path folder = staging / "kept";
  if (rename(found.c_str(), folder.c_str()) != 0)
    return DiskError("make the folder", folder, errno);
  Discard(staging / "files");
  ASSIGN_OR_RETURN(std::vector<Backend> backends, TryRuntime(order.worker_program, folder));
  Discard(folder / kRuntimeStamp);
  if (!(std::ofstream(folder / kRuntimeStamp) << sum << '\n' << std::flush))
    return DiskError("write", folder / kRuntimeStamp, errno);
  RETURN_IF_ERROR(Publish(folder, home));
  return backends;
}

absl::StatusOr<bool> RemoveRuntime(const std::filesystem::path& store) {
  const std::filesystem::path home = RuntimeHome(store);
  RETURN_IF_ERROR(CheckFormat(store, /*mark=*/false));
  if (std::error_code error; !std::filesystem::exists(home, error) && !error) return false;
  ASSIGN_OR_RETURN(const Fd lock, LockFolder(home.parent_path(), {}));
  // Rename before deleting, so that a worker never finds a half-deleted runtime.
  const std::filesystem::path bin = StagingBeside(home);
  Discard(bin);
  if (rename(home.c_str(), bin.c_str()) != 0) return DiskError("delete", home, errno);
  Discard(bin);
  return true;
}

}  // namespace drover
