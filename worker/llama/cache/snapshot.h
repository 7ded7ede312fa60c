#pragma once

#include <llama.h>

#include <cstdint>
#include <memory>
#include <optional>

namespace drover {

// A copy in RAM of one sequence's KV cache or recurrent state.
class Snapshot {
 public:
  // kPartial is only what cannot be rolled back: the recurrent state, or the sliding window.
  enum Extent : llama_state_seq_flags { kWhole = 0, kPartial = LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY };

  static size_t SizeOf(llama_context* context, llama_seq_id sequence, Extent extent = kWhole) {
    return llama_state_seq_get_size_ext(context, sequence, extent);
  }
  // Returns nothing if the snapshot would exceed `most` bytes, or cannot be allocated.
  static std::optional<Snapshot> Of(llama_context* context, llama_seq_id sequence, uint64_t most,
                                    Extent extent = kWhole);

  // Reads a kPartial snapshot that was written to a file.
  static std::optional<Snapshot> Read(int fd, uint64_t offset, size_t size);

  // Replaces the sequence, or that part of it. If that fails, the sequence is empty.
  bool Restore(llama_context* context, llama_seq_id sequence) const;
  const uint8_t* data() const { return bytes_.get(); }
  size_t size() const { return size_; }

 private:
  std::unique_ptr<uint8_t[]> bytes_;  // NOLINT(*-avoid-c-arrays): it is not zeroed.
  size_t size_ = 0;
  Extent extent_ = kWhole;
};

}  // namespace drover
