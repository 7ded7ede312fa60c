#include "daemon/supervisor/memory_shares.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace drover {
namespace {

// The memory that a device's pinned models need, with the largest on-demand model from the store
// that then fits in `most`.
uint64_t NeedWithStored(const RamUser& device, uint64_t most) {
  uint64_t pinned = 0;
  for (const PlacedModel& model : device.models) {
    if (model.pinned() && pinned + model.Bytes() <= most) pinned += model.Bytes();
  }
  uint64_t need = pinned;
  for (const PlacedModel& model : device.models) {
    if (!model.pinned() && !model.settings().configured && pinned + model.Bytes() <= most)
      need = std::max(need, pinned + model.Bytes());
  }
  return need;
}

// What is left of a device's budget with all its configured and pinned models loaded.
uint64_t SpareBytes(const RamUser& device, uint64_t budget) {
  if (device.own_budget > 0) return 0;
  uint64_t spare = budget - 1;  // A budget of 0 would mean no limit.
  for (const PlacedModel& model : device.models) {
    if (model.settings().configured || model.pinned()) spare -= std::min(spare, model.Bytes());
  }
  return spare;
}

}  // namespace

uint64_t BudgetOf(const DeviceSettings& device, uint64_t memory, uint64_t ram_share) {
  if (device.memory_budget > 0) return device.memory_budget;
  return ram_share > 0 ? std::min(DefaultBudget(memory), ram_share) : DefaultBudget(memory);
}

std::vector<uint64_t> DivideRamAmongConfigured(std::span<const RamUser> devices, uint64_t total) {
  std::vector<uint64_t> budgets(devices.size());
  std::set<std::string> mapped;
  const auto grant = [&](size_t index, const PlacedModel& model, bool must) {
    const uint64_t own_budget = devices[index].own_budget;
    const uint64_t bytes = own_budget > 0 ? model.Bytes() : model.LeastBytes();
    const std::optional<ModelFile>& file = model.assignment().file;
    const bool maps = file && model.on_cpu() && model.pinned();
    const uint64_t shared =
        maps && mapped.contains(file->path) ? std::min(file->footprint.weight_bytes(), bytes) : 0;
    if (!must &&
        (bytes - shared > total || (own_budget > 0 && budgets[index] + bytes > own_budget)))
      return false;
    if (maps) mapped.insert(file->path);
    total -= std::min(total, bytes - shared);
    budgets[index] += bytes;
    return true;
  };
  for (const bool loaded : {true, false}) {
    for (size_t i = 0; i < devices.size(); ++i) {
      for (const PlacedModel& model : devices[i].models) {
        if (model.settings().configured && model.pinned() &&
            (model.state() != PlacedModel::State::kAbsent) == loaded)
          grant(i, model, /*must=*/loaded);
      }
    }
  }
  for (size_t i = 0; i < devices.size(); ++i) {
    std::vector<const PlacedModel*> on_demand;
    for (const PlacedModel& model : devices[i].models) {
      if (model.settings().configured && !model.pinned()) on_demand.push_back(&model);
    }
    std::ranges::sort(on_demand, std::greater(), &PlacedModel::LeastBytes);
    for (const PlacedModel* model : on_demand) {
      if (grant(i, *model, /*must=*/false)) break;
    }
  }
  const auto by_default =
      static_cast<uint64_t>(std::ranges::count(devices, 0, &RamUser::own_budget));
  for (size_t i = 0; i < devices.size(); ++i) {
    budgets[i] = devices[i].own_budget > 0 ? devices[i].own_budget
                                           : std::max<uint64_t>(budgets[i] + total / by_default, 1);
  }
  return budgets;
}

std::vector<uint64_t> DivideRam(std::span<const RamUser> devices, uint64_t total) {
  std::vector<uint64_t> budgets = DivideRamAmongConfigured(devices, total);
  std::vector<uint64_t> spare(devices.size());
  for (size_t i = 0; i < devices.size(); ++i) spare[i] = SpareBytes(devices[i], budgets[i]);
  const auto configured = [](const PlacedModel& model) { return model.settings().configured; };
  for (size_t i = 0; i < devices.size(); ++i) {
    if (devices[i].own_budget > 0 || std::ranges::all_of(devices[i].models, configured)) continue;
    const uint64_t offered = std::reduce(spare.begin(), spare.end()) - spare[i];
    const uint64_t need = NeedWithStored(devices[i], budgets[i] + offered);
    spare[i] = std::min(spare[i], budgets[i] - std::min(budgets[i], need));
    for (size_t other = 0; other < devices.size() && budgets[i] < need; ++other) {
      const uint64_t moved = std::min(spare[other], need - budgets[i]);
      spare[other] -= moved;
      budgets[other] -= moved;
      budgets[i] += moved;
    }
  }
  return budgets;
}

}  // namespace drover
