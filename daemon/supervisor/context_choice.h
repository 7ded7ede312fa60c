// Chooses the context of the models that have no `context` setting.
#pragma once

#include <map>
#include <span>
#include <string>

#include "daemon/supervisor/placed_model.h"

namespace drover {

using Contexts = std::map<std::string, int>;  // By the model's name.

struct DeviceRoom {
  std::span<const PlacedModel> models;
  uint64_t budget = 0;        // 0 while it is not known. The device is then left out.
  uint64_t memory_limit = 0;  // 0 for none.
};

// Returns one context for each model, for all its devices. A model is left out until its file and
// the budget of one of its devices are known.
//
// A model starts with its context in `kept`, or else the largest in its ContextRange whose KV cache
// fits in a quarter of each device's budget. Contexts are then lowered, first the one that has
// grown most, until the configured models that fit with their least contexts still do. A model that
// is served only because it is in the store gets what they leave, and never affects them.
Contexts ChooseContexts(std::span<const DeviceRoom> devices, const Contexts& kept);

}  // namespace drover
