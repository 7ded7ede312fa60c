#include "lib/download/files.h"

#include <fcntl.h>
#include <openssl/evp.h>

#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <memory>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "lib/download/digest.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/process/proc.h"
#include "lib/text/display.h"
#include "lib/text/gguf_names.h"

namespace drover {
namespace {

class Digest {
 public:
  Digest() { EVP_DigestInit(context_.get(), EVP_sha256()); }
  void Add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }
  std::string Hex() {
    std::array<unsigned char, 32> digest{};
    EVP_DigestFinal(context_.get(), digest.data(), nullptr);
    return absl::BytesToHexString({reinterpret_cast<char*>(digest.data()), digest.size()});
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

absl::Status Flush(const std::filesystem::path& path) {
  const Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return fd.valid() && fsync(fd.get()) == 0 ? absl::OkStatus() : DiskError("write", path, errno);
}

}  // namespace

absl::Status DiskError(std::string_view verb, const std::filesystem::path& path, int error) {
  return Failure(Reason::kStoreFailed, "cannot ", verb, " ", path.string(), ": ",
                 std::strerror(error));
}

absl::Status MakeFolder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  return error ? DiskError("make the folder", folder, error.value()) : absl::OkStatus();
}

absl::StatusOr<Fd> LockFolder(const std::filesystem::path& folder, const FetchControl& control) {
  constexpr absl::Duration kRetry = absl::Milliseconds(100);
  // Opened anew each time, since the holder of the lock may delete the folder.
  for (absl::Duration waited; waited < absl::Hours(6); waited += kRetry) {
    RETURN_IF_ERROR(MakeFolder(folder));
    Fd lock(open(folder.c_str(), O_RDONLY | O_CLOEXEC));
    if (lock.valid() && flock(lock.get(), LOCK_EX | LOCK_NB) == 0) {
      if (FileStamp::OfOpenFile(lock.get()).inode == FileStamp::Of(folder).inode) return lock;
    } else if (errno != EWOULDBLOCK && errno != ENOENT) {
      return DiskError("lock", folder, errno);
    }
    RETURN_IF_ERROR(control.Check());
    control.progress("Waiting for another download", 0, 0);
    absl::SleepFor(kRetry);
  }
  return DiskError("lock", folder, EWOULDBLOCK);
}

std::filesystem::path PrivateFolder::PathOf(const std::filesystem::path& root,
                                            std::string_view name) {
  return root / absl::StrCat(name, "-", geteuid());
}

absl::StatusOr<PrivateFolder> PrivateFolder::Lock(const std::filesystem::path& root,
                                                  std::string_view name) {
  RETURN_IF_ERROR(MakeFolder(root));
  RETURN_IF_ERROR(CheckFormat(root, /*mark=*/false));
  const std::filesystem::path path = PathOf(root, name);
  if (mkdir(path.c_str(), S_IRWXU) == 0) {
    // A power cut must not take the new folders away.
    for (const std::filesystem::path& parent : {root, root / ".."}) Flush(parent).IgnoreError();
  } else if (errno != EEXIST) {
    return DiskError("make the folder", path, errno);
  }
  Fd lock(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  struct stat info{};
  if (!lock.valid() || fstat(lock.get(), &info) != 0) return DiskError("open", path, errno);
  if (info.st_uid != geteuid())
    return Failure(Reason::kStoreFailed, path.string(), " belongs to another user");
  if ((info.st_mode & (S_IRWXG | S_IRWXO)) != 0 && fchmod(lock.get(), S_IRWXU) != 0)
    return DiskError("protect", path, errno);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return PrivateFolder{path, std::move(lock)};
  return errno == EWOULDBLOCK
             ? absl::AlreadyExistsError("another daemon with the same store has it")
             : DiskError("lock", path, errno);
}

absl::Status CheckFormat(const std::filesystem::path& root, bool mark) {
  constexpr std::string_view kFormat = "1";
  const std::filesystem::path file = root / "format";
  const std::string found(absl::StripAsciiWhitespace(ReadSmallFile(file)));
  if (found.empty() && mark && !(std::ofstream(file) << kFormat << '\n' << std::flush))
    return DiskError("write", file, errno);
  if (found.empty() || found == kFormat) return absl::OkStatus();
  return Failure(Reason::kStoreFailed, "the store ", root.string(), " has format ", Quoted(found),
                 ", and this release reads format ", kFormat,
                 "; upgrade Drover, or name another store");
}

std::vector<std::filesystem::path> GgufFiles(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error);
       entry != std::filesystem::directory_iterator(); entry.increment(error)) {
    if (absl::EndsWithIgnoreCase(entry->path().string(), ".gguf") &&
        entry->path().filename() != kStoredProjector)
      files.push_back(entry->path());
  }
  std::ranges::sort(files);
  return files;
}

std::vector<std::filesystem::path> GgufFilesWithProjector(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files = GgufFiles(folder);
  if (std::error_code error; std::filesystem::exists(folder / kStoredProjector, error))
    files.push_back(folder / kStoredProjector);
  return files;
}

std::optional<std::filesystem::path> FirstGguf(const std::filesystem::path& folder) {
  const std::vector<std::filesystem::path> files = GgufFiles(folder);
  return files.empty() ? std::nullopt : std::optional(files[0]);
}

absl::Status SyncFolder(const std::filesystem::path& folder) {
  std::error_code error;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder, error)) {
    if (!entry.is_symlink(error)) RETURN_IF_ERROR(Flush(entry.path()));
  }
  return Flush(folder);
}

absl::Status Publish(const std::filesystem::path& staged, const std::filesystem::path& folder) {
  constexpr int kExchange = 2;  // RENAME_EXCHANGE, which older C libraries do not name.
  RETURN_IF_ERROR(SyncFolder(staged));
  const std::filesystem::path aside = staged.string() + ".old";
  if (syscall(SYS_renameat2, AT_FDCWD, staged.c_str(), AT_FDCWD, folder.c_str(), kExchange) != 0) {
    Discard(aside);
    std::ignore = rename(folder.c_str(), aside.c_str());
    if (rename(staged.c_str(), folder.c_str()) != 0) {
      const int failure = errno;
      std::ignore = rename(aside.c_str(), folder.c_str());
      return DiskError("make the folder", folder, failure);
    }
  }
  RETURN_IF_ERROR(Flush(folder.parent_path()));
  Discard(staged);
  Discard(aside);
  return absl::OkStatus();
}

void Discard(const std::filesystem::path& path) {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

absl::StatusOr<std::string> Sha256OfFile(const std::filesystem::path& file,
                                         const FetchControl& control) {
  const Fd fd(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  std::vector<char> buffer(1 << 20);
  Digest digest;
  while (!control.cancelled()) {
    const ssize_t size = read(fd.get(), buffer.data(), buffer.size());
    if (size < 0) return DiskError("read", file, errno);
    if (size == 0) return digest.Hex();
    digest.Add({buffer.data(), static_cast<size_t>(size)});
  }
  return Failure(Reason::kCancelled, "cancelled");
}

std::string Sha256(std::string_view bytes) {
  Digest digest;
  digest.Add(bytes);
  return digest.Hex();
}

}  // namespace drover
