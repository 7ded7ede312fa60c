// A checkpoint as a file on disk: its bytes, its wire::Checkpoint, and then the size and the CRC32C
// of that message, in four bytes each. It is only a cache, so the format may change freely.

#pragma once

#include <atomic>
#include <filesystem>

#include "absl/status/statusor.h"
#include "daemon/pool/checkpoint_cache.h"

namespace drover {

// Returns the copy, which has a checksum. `file` appears only once it is whole and synced. Gives up
// when `stop` is set.
absl::StatusOr<CheckpointPtr> WriteDiskCheckpoint(const Checkpoint& checkpoint,
                                                  const std::filesystem::path& file,
                                                  const std::atomic<bool>& stop);

// Null if its description is damaged. A worker checks the rest before it uses it.
CheckpointPtr OpenDiskCheckpoint(const std::filesystem::path& file);

}  // namespace drover
