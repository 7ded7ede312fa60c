// Decides which models are in a device's memory.
#pragma once

#include <span>
#include "daemon/supervisor/placed_models.h"

namespace drover {

// Sets each model's `too_large`. Pinned models come first, in their order. A `budget` of 0 is no
// limit.
void FindOversized(std::span<PlacedModel> models, uint64_t budget);

// The model's `parked_memory`. The default is not counted against the budget, so that no model is
// refused for it; but for all that can be loaded together it is at most a sixteenth of that.
uint64_t ParkedBytes(std::span<const PlacedModel> models, const PlacedModel& model,
                     uint64_t budget);

// Marks the models that have been idle for their `idle_unload` as leaving.
void ExpireIdle(std::span<PlacedModel> models, Deadlines& deadlines);

// Whether `next` fits now. If not, marks as leaving those that must make room and whose time is up,
// the least recently used first. An idle one has a tenth of `turn`, so that a client's next request
// still finds it. A busy one has `turn` from when it was ready and `next` waited, or four times as
// long as it took to load: so neither starves, and at most a fifth of the time goes on swapping.
bool MakeRoom(std::span<PlacedModel> models, const PlacedModel& next, uint64_t budget,
              absl::Duration turn, Deadlines& deadlines);

}  // namespace drover
