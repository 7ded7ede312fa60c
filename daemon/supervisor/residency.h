// Decides which models are in a device's memory. A `budget` of 0 means no limit.
#pragma once

#include <span>

#include "daemon/supervisor/deadlines.h"
#include "daemon/supervisor/placed_model.h"

namespace drover {

// Sets each model's too_large(). Pinned models are given memory first, in their order in `models`.
// Nobody has checked that a model which is only in the store suits the device's `memory_limit`, so
// such a model must also fit in that.
void FindOversized(std::span<PlacedModel> models, uint64_t budget, uint64_t memory_limit = 0);

// The RAM for the checkpoints of a device's models that have no `parked_memory`. It is not counted
// against the budget, so that it never keeps a model from loading.
uint64_t SharedCheckpointBytes(uint64_t budget);

// The RAM that a worker may use for the rewind points of `model`, and for copies between its slots.
// This is its `parked_memory`, if set. Otherwise it is a default of at most 256 MiB, which is not
// counted against the budget either. Instead, the defaults of the models that fit in memory
// together add up to at most a sixteenth of the budget. Models that are only in the store take
// nothing from the configured ones, and may add another sixteenth.
uint64_t SpareBytes(std::span<const PlacedModel> models, const PlacedModel& model, uint64_t budget);

// Evicts the on-demand models that have been idle for their idle_limit().
void EvictIdle(std::span<PlacedModel> models, Deadlines& deadlines);

// Returns whether `next` fits in memory now. If not, evicts on-demand models whose turn is over,
// least recently used first.
//
// An idle model is kept for a tenth of `turn`, so that it is still loaded for a client's next
// request. A busy model is kept for `turn`, or for four times its load time if that is longer,
// counted from when it became ready or `next` began to wait, whichever is later. So neither model
// starves, and swapping takes at most a fifth of the time.
bool MakeRoom(std::span<PlacedModel> models, const PlacedModel& next, uint64_t budget,
              absl::Duration turn, Deadlines& deadlines);

}  // namespace drover
