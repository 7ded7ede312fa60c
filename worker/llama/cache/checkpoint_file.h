// Writes and reads the files that wire::Checkpoint describes.

#pragma once

#include <llama.h>

#include <cstdint>
#include <optional>

#include "absl/crc/crc32c.h"
#include "worker/llama/cache/contents.h"
#include "worker/loop/engine.h"

namespace drover {

// Copies a sequence that holds `contents` into a sealed memfd, and fills in the ids and the sizes.
// Leaves out rewind points to stay within `most_bytes`. Returns nothing if the checkpoint is still
// too large, or memory is short.
std::optional<CheckpointFile> WriteCheckpoint(llama_context* context, llama_seq_id sequence,
                                              Contents contents, uint64_t most_bytes);

// Replaces the sequence, and returns what it now holds. If that fails, the sequence is empty.
std::optional<Contents> ReadCheckpoint(llama_context* context, llama_seq_id sequence,
                                       const CheckpointFile& checkpoint);

// Checks a file against its size and checksum. It reads a little at a time, since a disk may be
// slow.
class CheckpointVerifier {
 public:
  // Returns the verdict once there is one. Always pass the same checkpoint.
  std::optional<bool> Advance(const CheckpointFile& checkpoint);

 private:
  uint64_t read_ = 0;
  absl::crc32c_t checksum_{0};
};

}  // namespace drover
