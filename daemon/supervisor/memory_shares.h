// Divides the machine's RAM among the devices that use it: CPUs and integrated GPUs.
#pragma once

#include <span>
#include <vector>

#include "daemon/supervisor/placed_model.h"

namespace drover {

// The part of a device's memory that its models may use by default.
constexpr uint64_t DefaultBudget(uint64_t memory) { return memory / 10 * 9; }

// A device's budget: its setting, or else the default for its `memory`, lowered to `ram_share` if
// that is not 0. A result of 0 means no limit.
uint64_t BudgetOf(const DeviceSettings& device, uint64_t memory, uint64_t ram_share);

struct RamUser {
  std::span<const PlacedModel> models;
  uint64_t own_budget = 0;  // Its `memory_budget` setting, if it has one.
};

// Returns each device's budget, which is never 0, from the needs of its configured models. Pinned
// models that are loaded keep their memory. Then each device in turn gets what its other pinned
// models and its largest on-demand model need, and the rest is divided equally. CPU devices that
// map the same file share its weights.
//
// Contexts are chosen from the result, so models count with their least contexts, except on a
// device with its own budget.
std::vector<uint64_t> DivideRamAmongConfigured(std::span<const RamUser> devices, uint64_t total);

// The same, after which each device in turn gets what the models that it serves from the store
// need, as far as the other devices can spare it with all their configured models loaded.
std::vector<uint64_t> DivideRam(std::span<const RamUser> devices, uint64_t total);

}  // namespace drover
