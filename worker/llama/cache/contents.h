#pragma once

#include <llama.h>

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "worker/llama/cache/snapshot.h"

namespace drover {

inline size_t CommonPrefix(std::span<const llama_token> a, std::span<const llama_token> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

// The prefix sizes of a prompt that are worth a checkpoint, in ascending order: before its last
// message, and before the assistant's header at its end. The next turn's prompt has these prefixes
// even if the template rewrites the reply. `turn_ids` are the tokens that stand between turns.
std::vector<size_t> CheckpointPlaces(std::span<const llama_token> prompt,
                                     std::span<const llama_token> turn_ids);

// The tokens that a slot or a parked copy holds. A state that cannot be rolled back can still
// return to a checkpoint. Copies share their checkpoints' memory.
class Contents {
 public:
  struct Checkpoint {
    size_t size;  // In tokens.
    std::shared_ptr<const Snapshot> state;
  };

  // How many tokens a request for `wanted` can reuse. Its last is never included, because its
  // logits are needed. With `rewinds`, the state can be cut anywhere.
  size_t Usable(std::span<const llama_token> wanted, bool rewinds) const;

  // The last checkpoint with at most `size` tokens, or null.
  const Checkpoint* CheckpointUpTo(size_t size) const;
  // Adds one for all of `ids`.
  void AddCheckpoint(Snapshot state);
  // Drops the one that saves the fewest tokens over the one before it, and the newest last.
  void DropCheckpoint();
  size_t checkpoints() const { return checkpoints_.size(); }
  size_t checkpoint_bytes() const;

  void Truncate(size_t size);

  std::vector<llama_token> ids;

 private:
  std::vector<Checkpoint> checkpoints_;  // In ascending order of size.
};

}  // namespace drover
