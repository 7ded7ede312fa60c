// Decides which models are in a device's memory. A `budget` of 0 means no limit.
#pragma once

#include <span>

#include "daemon/supervisor/deadlines.h"
#include "daemon/supervisor/placed_model.h"

namespace drover {

// Sets each model's too_large(). Pinned models get their memory first, in order.
void FindOversized(std::span<PlacedModel> models, uint64_t budget);

// The model's `parked_memory`. The default is not counted against the budget, so that it never
// keeps a model from loading. Instead, the models that fit together share a sixteenth of the
// budget.
uint64_t ParkedBytes(std::span<const PlacedModel> models, const PlacedModel& model,
                     uint64_t budget);

// Evicts the on-demand models that have been idle for their `idle_unload`.
void EvictIdle(std::span<PlacedModel> models, Deadlines& deadlines);

// Whether `next` fits now. If not, evicts on-demand models whose time is up, least recently used
// first.
//
// An idle model is kept for a tenth of `turn`, so that a client's next request still finds it. A
// busy one is kept for `turn` after it was ready and `next` began to wait, or for four times its
// load time if that is longer. So neither starves, and swapping takes at most a fifth of the time.
bool MakeRoom(std::span<PlacedModel> models, const PlacedModel& next, uint64_t budget,
              absl::Duration turn, Deadlines& deadlines);

}  // namespace drover
