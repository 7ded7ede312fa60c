#include "daemon/supervisor/memory_shares.h"

#include <algorithm>
#include <set>

namespace drover {

uint64_t BudgetOf(const DeviceSettings& device, uint64_t memory, uint64_t ram_share) {
  if (device.memory_budget > 0) return device.memory_budget;
  return ram_share > 0 ? std::min(DefaultBudget(memory), ram_share) : DefaultBudget(memory);
}

std::vector<uint64_t> DivideRam(std::span<const RamUser> devices, uint64_t total) {
  std::vector<uint64_t> budgets(devices.size());
  std::set<std::string> mapped;
  const auto grant = [&](size_t index, const PlacedModel& model, bool must) {
    const std::optional<ModelFile>& file = model.assignment().file;
    const bool maps = file && model.on_cpu() && model.pinned();
    const uint64_t shared = maps && mapped.contains(file->path)
                                ? std::min(file->footprint.weight_bytes(), model.Bytes())
                                : 0;
    const uint64_t own_budget = devices[index].own_budget;
    if (!must && (model.Bytes() - shared > total ||
                  (own_budget > 0 && budgets[index] + model.Bytes() > own_budget)))
      return false;
    if (maps) mapped.insert(file->path);
    total -= std::min(total, model.Bytes() - shared);
    budgets[index] += model.Bytes();
    return true;
  };
  for (const bool loaded : {true, false}) {
    for (size_t i = 0; i < devices.size(); ++i) {
      for (const PlacedModel& model : devices[i].models) {
        if (model.pinned() && (model.state() != PlacedModel::State::kAbsent) == loaded)
          grant(i, model, /*must=*/loaded);
      }
    }
  }
  for (size_t i = 0; i < devices.size(); ++i) {
    std::vector<const PlacedModel*> on_demand;
    for (const PlacedModel& model : devices[i].models) {
      if (!model.pinned()) on_demand.push_back(&model);
    }
    std::ranges::sort(on_demand, std::greater(), &PlacedModel::Bytes);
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

}  // namespace drover
