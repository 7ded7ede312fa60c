#pragma once

#include <llama.h>

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "proto/checkpoints.h"
#include "proto/images.h"
#include "worker/llama/cache/snapshot.h"

namespace drover {

// The prefix sizes of a prompt that are worth a rewind point, in ascending order: before its last
// message, after its last image, and before the assistant's header at its end. The next turn's
// prompt has these prefixes even if the template rewrites the reply. `turn_ids` are the tokens that
// stand between turns.
std::vector<size_t> RewindPointPlaces(std::span<const llama_token> prompt,
                                      std::span<const llama_token> turn_ids);

// The tokens that a slot holds. A state that cannot be rolled back can still
// return to a rewind point. Copies share their rewind points' memory.
class Contents {
 public:
  struct RewindPoint {
    size_t size;  // In tokens.
    std::shared_ptr<const Snapshot> state;
  };

  // How many tokens a request for `wanted` can reuse. Its last is never included, because its
  // logits are needed. With `rewinds`, the state can be cut anywhere.
  size_t Usable(std::span<const llama_token> wanted, bool rewinds) const;

  // The last rewind point with at most `size` tokens, or null.
  const RewindPoint* RewindPointUpTo(size_t size) const;
  // Adds one for the first `size` of `ids`, after all the others.
  void AddRewindPoint(size_t size, Snapshot state);
  // Drops the one that saves the fewest tokens over the one before it, and the newest last.
  void DropRewindPoint();
  const std::vector<RewindPoint>& rewind_points() const { return rewind_points_; }
  size_t rewind_point_bytes() const;

  void Truncate(size_t size);

  std::vector<llama_token> ids;
  size_t saved = 0;  // How many of them are in a checkpoint.

 private:
  std::vector<RewindPoint> rewind_points_;  // In ascending order of size.
};

}  // namespace drover
