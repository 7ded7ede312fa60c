#include "daemon/supervisor/residency.h"

#include <algorithm>
#include "absl/strings/str_cat.h"
#include "lib/text/display.h"

namespace drover {

void FindOversized(std::span<PlacedModel> models, uint64_t budget, uint64_t memory_limit) {
  const auto holds = [](const PlacedModel& model) {
    return model.state() != PlacedModel::State::kAbsent;
  };
  uint64_t pinned = 0;
  for (PlacedModel& model : models) {
    if (holds(model) && model.pinned()) pinned += model.Bytes();
    if (holds(model)) model.SetTooLarge("");
  }
  for (const bool first : {true, false}) {
    for (PlacedModel& model : models) {
      if (holds(model) || model.pinned() != first || model.removed()) continue;
      if (!model.settings().configured && memory_limit > 0 && model.Bytes() > memory_limit) {
        model.SetTooLarge(absl::StrCat(
            "it needs ", FormatBytes(model.Bytes()), ", but the device's memory_limit is ",
            FormatBytes(memory_limit), "; lower `slots` or `context`, or raise the limit"));
        continue;
      }
      if (budget == 0 || pinned + model.Bytes() <= budget) {
        model.SetTooLarge("");
        if (model.pinned()) pinned += model.Bytes();
        continue;
      }
      model.SetTooLarge(absl::StrCat(
          "it needs ", FormatBytes(model.Bytes()), ", but the device's memory_budget is ",
          FormatBytes(budget), pinned > 0 ? ", and pinned models take " + FormatBytes(pinned) : "",
          "; lower its ",
          model.on_cpu() && model.settings().parked_memory > 0 ? "`parked_memory`, " : "",
          "`slots` or `context`, or raise the budget",
          model.footprint().has_projector()
              ? R"(; with mmproj = "off" it serves only text, in less)"
              : ""));
    }
  }
}

uint64_t SharedCheckpointBytes(uint64_t budget) {
  return budget == 0 ? 256 << 20 : std::min(budget / 16, uint64_t{2} << 30);
}

uint64_t SpareBytes(std::span<const PlacedModel> models, const PlacedModel& model,
                    uint64_t budget) {
  constexpr uint64_t kMost = 256 << 20;
  if (model.settings().parked_memory || budget == 0)
    return model.settings().parked_memory.value_or(kMost);
  uint64_t all = 0;
  for (const PlacedModel& other : models) {
    if (other.settings().configured || !model.settings().configured) all += other.Bytes();
  }
  const double share =
      all == 0 ? 1
               : static_cast<double>(model.Bytes()) / static_cast<double>(std::min(all, budget));
  return std::min(kMost, static_cast<uint64_t>(share * static_cast<double>(budget) / 16));
}

void EvictIdle(std::span<PlacedModel> models, Deadlines& deadlines) {
  for (PlacedModel& model : models) {
    if (model.state() == PlacedModel::State::kReady && !model.wanted() &&
        deadlines.Due(model.times().idle_since + model.idle_limit()))
      model.Expire();
  }
}

bool MakeRoom(std::span<PlacedModel> models, const PlacedModel& next, uint64_t budget,
              absl::Duration turn, Deadlines& deadlines) {
  uint64_t used = next.Bytes();
  uint64_t staying = used;
  std::vector<PlacedModel*> victims;
  for (PlacedModel& model : models) {
    if (model.state() == PlacedModel::State::kAbsent) continue;
    used += model.Bytes();
    if (!model_lifecycle::IsLeaving(model.state())) staying += model.Bytes();
    if (!model_lifecycle::IsLeaving(model.state()) && !model.pinned()) victims.push_back(&model);
  }
  if (budget == 0 || used <= budget) return true;
  std::ranges::sort(victims, {}, [](const PlacedModel* model) {
    return std::pair(model->in_demand(), model->times().idle_since);
  });
  for (PlacedModel* model : victims) {
    const absl::Time over =
        std::max(model->times().ready_at, next.times().wanted_since) +
        std::max(turn, 4 * (model->times().ready_at - model->times().load_started));
    if (staying <= budget ||
        !deadlines.Due(model->in_demand() ? over
                                          : std::min(over, model->times().idle_since + turn / 10)))
      break;
    model->Evict();
    staying -= model->Bytes();
  }
  return false;
}

}  // namespace drover
