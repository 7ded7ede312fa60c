#include "client/cli/runtime/archive.h"

#include <gnu/libc-version.h>

#include <array>
#include <fstream>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "lib/download/files.h"
#include "lib/download/http.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/hardware/runtime.h"
#include "lib/process/run.h"
#include "lib/text/display.h"
#include "proto/wire.h"

namespace drover {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxArchiveBytes = uint64_t{2} << 30;
constexpr uint64_t kMaxUnpackedBytes = uint64_t{8} << 30;

#if defined(__aarch64__)
constexpr std::string_view kMachine = "arm64";
#else
constexpr std::string_view kMachine = "x64";
#endif

class ArchiveFile {
 public:
  explicit ArchiveFile(const fs::path& path) : path_(path), out_(path, std::ios::binary) {}

  absl::Status Add(std::string_view bytes) {
    size_ += bytes.size();
    if (size_ > kMaxArchiveBytes)
      return Failure(Reason::kInvalidArgument, "the archive is over 2 GiB");
    return out_ << bytes << std::flush ? absl::OkStatus() : DiskError("write", path_, errno);
  }
  uint64_t size() const { return size_; }

 private:
  fs::path path_;
  std::ofstream out_;
  uint64_t size_ = 0;
};

std::vector<fs::path> AllUnder(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::recursive_directory_iterator next(folder, error), end; next != end;
       next.increment(error))
    paths.push_back(next->path());
  return paths;
}

bool IsTooLarge(const fs::path& folder) {
  uint64_t bytes = 0;
  for (const fs::path& path : AllUnder(folder)) {
    if (std::error_code error; fs::is_regular_file(fs::symlink_status(path, error)))
      bytes += fs::file_size(path, error);
  }
  return bytes > kMaxUnpackedBytes;
}

}  // namespace

std::string ReleaseUrl(bool vulkan) {
  const char* mirror = std::getenv("DROVER_LLAMA_RELEASES");
  const std::string_view releases = mirror != nullptr && *mirror != 0
                                        ? absl::StripSuffix(mirror, "/")
                                        : "https://github.com/ggml-org/llama.cpp/releases/download";
  return absl::StrCat(releases, "/b", wire::kLlamaBuild, "/", RuntimeName(), "-bin-ubuntu-",
                      vulkan ? "vulkan-" : "", kMachine, ".tar.gz");
}

absl::Status CheckReleaseLoads() { return CheckReleaseGlibc(kMachine, gnu_get_libc_version()); }

absl::Status DownloadArchive(const std::string& url, const fs::path& file,
                             const FetchControl& control) {
  ArchiveFile out(file);
  uint64_t total = 0;
  const std::string step = "Downloading " + Printable(url);
  const HttpFetch get{.url = url,
                      .on_body =
                          [&](int /*status*/, std::string_view bytes) {
                            control.progress(step, out.size() + bytes.size(), total);
                            return out.Add(bytes);
                          },
                      .on_tick = [&] { return control.Check(); },
                      .body_size = &total};
  ASSIGN_OR_RETURN(const HttpResult result, Perform(get));
  if (result.status / 100 == 2) return absl::OkStatus();
  return Failure(Reason::kDownloadFailed, "the server answered HTTP ", result.status, " for ", url);
}

absl::Status CopyArchive(std::istream& from, const fs::path& file) {
  ArchiveFile out(file);
  std::array<char, 65536> block{};
  while (from.read(block.data(), block.size()).gcount() > 0)
    RETURN_IF_ERROR(out.Add({block.data(), static_cast<size_t>(from.gcount())}));
  return from.bad() ? DiskError("read", "the archive", errno) : absl::OkStatus();
}

absl::StatusOr<fs::path> UnpackArchive(const fs::path& file, const fs::path& folder) {
  RETURN_IF_ERROR(MakeFolder(folder));
  const absl::StatusOr<RunResult> result = RunToEnd(
      {.argv = {"tar", "-xf", file, "-C", folder, "--no-same-owner", "--no-same-permissions"}},
      {.timeout = absl::Minutes(10), .cancelled = [&] { return IsTooLarge(folder); }});
  if (absl::IsCancelled(result.status()))
    return Failure(Reason::kInvalidArgument, "the archive unpacks to over 8 GiB");
  RETURN_IF_ERROR(result.status());
  if (!result->status.ok()) {
    return Failure(Reason::kInvalidArgument,
                   "tar cannot unpack the archive; it must be a whole .tar.gz, .tar.xz or .tar, "
                   "and the disk must have room");
  }
  for (const fs::path& path : AllUnder(folder)) {
    if (path.filename() != "libggml.so.0") continue;
    const std::string name = path.parent_path().filename();
    if (int build = 0; name.starts_with("llama-b") &&
                       absl::SimpleAtoi(absl::StripPrefix(name, "llama-b"), &build) &&
                       build != wire::kLlamaBuild) {
      return Failure(Reason::kInvalidArgument, "the archive has llama.cpp b", build,
                     ", but Drover needs b", wire::kLlamaBuild);
    }
    return path.parent_path();
  }
  return Failure(Reason::kInvalidArgument,
                 "the archive has no libggml.so.0; it must be a build of llama.cpp for Linux, with "
                 "shared libraries");
}

}  // namespace drover
