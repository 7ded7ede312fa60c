#include "worker/llama/cache/snapshot.h"

#include <unistd.h>

#include <new>

namespace drover {

std::optional<Snapshot> Snapshot::Of(llama_context* context, llama_seq_id sequence, uint64_t most,
                                     Extent extent) {
  const size_t size = SizeOf(context, sequence, extent);
  if (size == 0 || size > most) return std::nullopt;
  Snapshot snapshot;
  snapshot.size_ = size;
  snapshot.extent_ = extent;
  snapshot.bytes_.reset(new (std::nothrow) uint8_t[size]);
  if (!snapshot.bytes_ ||
      llama_state_seq_get_data_ext(context, snapshot.bytes_.get(), size, sequence, extent) != size)
    return std::nullopt;
  return snapshot;
}

std::optional<Snapshot> Snapshot::Read(int fd, uint64_t offset, size_t size) {
  Snapshot snapshot;
  snapshot.size_ = size;
  snapshot.extent_ = kPartial;
  snapshot.bytes_.reset(new (std::nothrow) uint8_t[size]);
  if (!snapshot.bytes_ || pread(fd, snapshot.bytes_.get(), size, static_cast<off_t>(offset)) !=
                              static_cast<ssize_t>(size))
    return std::nullopt;
  return snapshot;
}

bool Snapshot::Restore(llama_context* context, llama_seq_id sequence) const {
  if (extent_ == kWhole) llama_memory_seq_rm(llama_get_memory(context), sequence, -1, -1);
  if (llama_state_seq_set_data_ext(context, bytes_.get(), size_, sequence, extent_) == size_)
    return true;
  llama_memory_seq_rm(llama_get_memory(context), sequence, -1, -1);
  return false;
}

}  // namespace drover
