#include "worker/llama/cache/checkpoint_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

namespace drover {
namespace {

// libllama's functions for files take a name. They are twice as fast as copying into a mapping,
// whose pages the kernel must first zero.
std::string NameOf(const Fd& file) { return absl::StrCat("/proc/self/fd/", file.get()); }

uint64_t SizeOfFile(const Fd& file) {
  struct stat info{};
  return fstat(file.get(), &info) == 0 ? info.st_size : 0;
}

}  // namespace

std::optional<CheckpointFile> WriteCheckpoint(llama_context* context, llama_seq_id sequence,
                                              Contents contents, uint64_t most_bytes) {
  constexpr uint64_t kFileHeaderBytes = 64;
  const uint64_t state_bytes = Snapshot::SizeOf(context, sequence) + kFileHeaderBytes;
  if (state_bytes > most_bytes) return std::nullopt;
  while (state_bytes + contents.rewind_point_bytes() > most_bytes) contents.DropRewindPoint();

  Fd file(memfd_create("drover-checkpoint", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file.valid()) return std::nullopt;
  uint64_t size =
      llama_state_seq_save_file(context, NameOf(file).c_str(), sequence, contents.ids.data(), 0);
  if (size == 0 || size != SizeOfFile(file)) return std::nullopt;

  wire::Checkpoint info;
  for (const Contents::RewindPoint& point : contents.rewind_points()) {
    const Snapshot& state = *point.state;
    if (pwrite(file.get(), state.data(), state.size(), static_cast<off_t>(size)) !=
        static_cast<ssize_t>(state.size()))
      return std::nullopt;
    size += state.size();
    wire::RewindPoint& added = *info.add_rewind_points();
    added.set_tokens(point.size);
    added.set_bytes(state.size());
  }
  if (fcntl(file.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW) != 0)
    return std::nullopt;
  info.set_bytes(size);
  info.mutable_ids()->Assign(contents.ids.begin(), contents.ids.end());
  return CheckpointFile{std::move(info), std::make_shared<Fd>(std::move(file))};
}

std::optional<Contents> ReadCheckpoint(llama_context* context, llama_seq_id sequence,
                                       const CheckpointFile& checkpoint) {
  const wire::Checkpoint& info = checkpoint.info;
  llama_memory_t memory = llama_get_memory(context);
  llama_memory_seq_rm(memory, sequence, -1, -1);
  llama_token no_tokens = 0;
  size_t token_count = 0;
  uint64_t offset = llama_state_seq_load_file(context, NameOf(*checkpoint.file).c_str(), sequence,
                                              &no_tokens, 0, &token_count);
  Contents contents;
  contents.ids.assign(info.ids().begin(), info.ids().end());
  contents.saved = contents.ids.size();
  for (const wire::RewindPoint& point : info.rewind_points()) {
    if (auto state = Snapshot::Read(checkpoint.file->get(), offset, point.bytes()))
      contents.AddRewindPoint(point.tokens(), *std::move(state));
    offset += point.bytes();
  }
  // The ids do not tell the position of an image's token.
  if (offset == info.bytes() && !contents.ids.empty() &&
      (IsImageId(contents.ids.back()) ||
       llama_memory_seq_pos_max(memory, sequence) + 1 == PositionAfter(contents.ids)))
    return contents;
  llama_memory_seq_rm(memory, sequence, -1, -1);
  return std::nullopt;
}

std::optional<bool> CheckpointVerifier::Advance(const CheckpointFile& checkpoint) {
  constexpr uint64_t kPieceBytes = 1 << 20;
  const wire::Checkpoint& info = checkpoint.info;
  if (!IsWellFormed(info) || SizeOfFile(*checkpoint.file) < info.bytes()) return false;
  if (!info.has_checksum()) return true;
  std::string piece(std::min(kPieceBytes, info.bytes() - read_), '\0');
  if (pread(checkpoint.file->get(), piece.data(), piece.size(), static_cast<off_t>(read_)) !=
      std::ssize(piece))
    return false;
  checksum_ = absl::ExtendCrc32c(checksum_, piece);
  read_ += piece.size();
  if (read_ < info.bytes()) return std::nullopt;
  return checksum_ == absl::crc32c_t{info.checksum()};
}

}  // namespace drover
