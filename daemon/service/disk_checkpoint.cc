#include "daemon/service/disk_checkpoint.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/crc/crc32c.h"
#include "lib/download/digest.h"
#include "lib/download/files.h"
#include "proto/checkpoints.h"
#include "proto/frames.h"

namespace drover {
namespace {

struct CheckpointFooter {
  uint32_t info_bytes;
  absl::crc32c_t info_checksum;
};

bool ReadAt(const Fd& file, uint64_t offset, void* out, size_t size) {
  return std::cmp_equal(pread(file.get(), out, size, static_cast<off_t>(offset)), size);
}

bool Append(const Fd& file, const void* bytes, size_t size) {
  errno = ENOSPC;  // A short write sets none.
  return std::cmp_equal(write(file.get(), bytes, size), size);
}

}  // namespace

absl::StatusOr<CheckpointPtr> WriteDiskCheckpoint(const Checkpoint& checkpoint,
                                                  const std::filesystem::path& file,
                                                  const std::atomic<bool>& stop) {
  const std::filesystem::path staged = file.parent_path() / "unfinished";
  const absl::Cleanup remove = [&] { Discard(staged); };
  Fd out(open(staged.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!out.valid()) return DiskError("write", file, errno);

  wire::Checkpoint info = checkpoint.info;
  absl::crc32c_t checksum{0};
  std::string piece;
  for (uint64_t done = 0; done < info.bytes(); done += piece.size()) {
    if (stop) return absl::CancelledError("the daemon is stopping");
    piece.resize(std::min<uint64_t>(1 << 20, info.bytes() - done));
    if (!ReadAt(*checkpoint.file, done, piece.data(), piece.size()) ||
        !Append(out, piece.data(), piece.size()))
      return DiskError("write", file, errno);
    checksum = absl::ExtendCrc32c(checksum, piece);
  }
  info.set_checksum(static_cast<uint32_t>(checksum));
  piece = info.SerializeAsString();
  const CheckpointFooter footer{static_cast<uint32_t>(piece.size()), absl::ComputeCrc32c(piece)};
  if (!Append(out, piece.data(), piece.size()) || !Append(out, &footer, sizeof footer) ||
      fdatasync(out.get()) != 0 || rename(staged.c_str(), file.c_str()) != 0)
    return DiskError("write", file, errno);
  // The copy in RAM is the one in use, so these pages would only push a model's weights out.
  posix_fadvise(out.get(), 0, 0, POSIX_FADV_DONTNEED);
  return std::make_shared<Checkpoint>(std::move(info), std::make_shared<Fd>(std::move(out)));
}

CheckpointPtr OpenDiskCheckpoint(const std::filesystem::path& file) {
  Fd in(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  const uint64_t size = FileStamp::OfOpenFile(in.get()).size;
  CheckpointFooter footer{};
  if (size < sizeof footer || !ReadAt(in, size - sizeof footer, &footer, sizeof footer) ||
      footer.info_bytes > std::min<uint64_t>(size - sizeof footer, kMaxFrameBytes))
    return nullptr;
  const uint64_t offset = size - sizeof footer - footer.info_bytes;
  std::string bytes(footer.info_bytes, '\0');
  wire::Checkpoint info;
  if (!ReadAt(in, offset, bytes.data(), bytes.size()) ||
      absl::ComputeCrc32c(bytes) != footer.info_checksum || !info.ParseFromString(bytes) ||
      info.bytes() != offset || !info.has_checksum() || !IsWellFormed(info))
    return nullptr;
  return std::make_shared<Checkpoint>(std::move(info), std::make_shared<Fd>(std::move(in)));
}

}  // namespace drover
