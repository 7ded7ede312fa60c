#include "daemon/supervisor/context_choice.h"

#include <algorithm>
#include <vector>

namespace drover {
namespace {

constexpr int kContextStep = 2048;

using ModelGroup = std::vector<const PlacedModel*>;

int NextLowerContext(const PlacedModel& model, int context) {
  return std::max((context - 1) / kContextStep * kContextStep, model.context_range().least);
}

// Exceeding `memory_limit` counts as a crash, and it covers more than the estimates do, such as
// copies between slots. So the estimates may take only half of it.
uint64_t UsableLimit(const DeviceRoom& device) {
  return device.memory_limit > 0 ? device.memory_limit / 2 : UINT64_MAX;
}

int LargestContext(const PlacedModel& model, const DeviceRoom& device) {
  const uint64_t quarter = std::min(device.budget, UsableLimit(device)) / 4;
  const auto [least, most] = model.context_range();
  int context = most;
  while (context > least && KvCacheBytes(model.settings(), model.footprint(), context) > quarter)
    context = NextLowerContext(model, context);
  return context;
}

// Lowers the contexts of `models` until they fit in `room` together, or all have their least.
void FitTogether(const ModelGroup& models, uint64_t room, Contexts& contexts) {
  while (true) {
    uint64_t bytes = 0;
    uint64_t most_growth = 0;
    const PlacedModel* largest = nullptr;
    for (const PlacedModel* model : models) {
      const uint64_t own = model->BytesWith(contexts.at(model->name()));
      bytes += own;
      if (own - model->LeastBytes() <= most_growth) continue;
      most_growth = own - model->LeastBytes();
      largest = model;
    }
    if (bytes <= room || largest == nullptr) return;
    int& context = contexts.at(largest->name());
    context = NextLowerContext(*largest, context);
  }
}

void FitConfigured(const DeviceRoom& device, Contexts& contexts) {
  // A model that does not fit even with the least contexts is refused, and needs no room.
  ModelGroup pinned;
  ModelGroup all;
  uint64_t pinned_bytes = 0;
  uint64_t all_bytes = 0;
  for (const bool first : {true, false}) {
    for (const PlacedModel& model : device.models) {
      if (model.removed() || !model.settings().configured || model.pinned() != first ||
          !contexts.contains(model.name()) || pinned_bytes + model.LeastBytes() > device.budget)
        continue;
      all.push_back(&model);
      all_bytes += model.LeastBytes();
      if (!first) continue;
      pinned = all;
      pinned_bytes = all_bytes;
    }
  }
  FitTogether(all, UsableLimit(device), contexts);
  // On-demand models that can all stay loaded must not have to take turns.
  if (all_bytes <= device.budget) return FitTogether(all, device.budget, contexts);
  for (const PlacedModel* on_demand : std::span(all).subspan(pinned.size())) {
    pinned.push_back(on_demand);
    FitTogether(pinned, device.budget, contexts);
    pinned.pop_back();
  }
}

void FitStored(const DeviceRoom& device, Contexts& contexts) {
  uint64_t room = std::min(device.budget, UsableLimit(device));
  ModelGroup models;
  for (const PlacedModel& model : device.models) {
    if (!model.removed() && contexts.contains(model.name()) &&
        (model.pinned() || !model.settings().configured))
      models.push_back(&model);
  }
  // A newcomer must not lower the context of a model that is already loaded.
  std::ranges::stable_sort(models, {}, [](const PlacedModel* model) {
    return std::tuple(!model->settings().configured, !model->pinned(),
                      model->state() == PlacedModel::State::kAbsent);
  });
  for (const PlacedModel* model : models) {
    if (!model->settings().configured) FitTogether({model}, room, contexts);
    if (model->pinned()) room -= std::min(room, model->BytesWith(contexts.at(model->name())));
  }
}

}  // namespace

Contexts ChooseContexts(std::span<const DeviceRoom> devices, const Contexts& kept) {
  Contexts contexts;
  for (const DeviceRoom& device : devices) {
    for (const PlacedModel& model : device.models) {
      if (device.budget == 0 || model.removed() || !model.assignment().file) continue;
      const auto old = kept.find(model.name());
      const int context = old != kept.end() ? std::min(old->second, model.context_range().most)
                                            : LargestContext(model, device);
      int& lowest = contexts.try_emplace(model.name(), context).first->second;
      lowest = std::min(lowest, context);
    }
  }
  for (const auto fit : {FitConfigured, FitStored}) {
    for (const DeviceRoom& device : devices) {
      if (device.budget > 0) fit(device, contexts);
    }
  }
  return contexts;
}

}  // namespace drover
