#include "daemon/pool/checkpoint_keeper.h"

#include <algorithm>
#include <vector>

#include "daemon/supervisor/residency.h"
#include "proto/checkpoints.h"

namespace drover {
namespace {

const PlacedModel* FindModel(const Supervisor& device, const std::string& name) {
  const std::span<const PlacedModel> models = device.models().all();
  const auto model = std::ranges::find(models, name, &PlacedModel::name);
  return model == models.end() ? nullptr : &*model;
}

}  // namespace

CheckpointKeeper::CheckpointKeeper(const DeviceSet& devices, const RequestRegistry& requests,
                                   Observers observers)
    : devices_(devices),
      requests_(requests),
      observers_(std::move(observers)),
      cache_(std::bind_front(&CheckpointKeeper::BudgetOf, this)) {}

CheckpointCache::Budget CheckpointKeeper::BudgetOf(const CheckpointCache::Origin& origin) const {
  const auto device = std::ranges::find(devices_.all(), origin.device, &Supervisor::name);
  const PlacedModel* model =
      device == devices_.all().end() ? nullptr : FindModel(**device, origin.model);
  if (model == nullptr || model->settings().parked_memory == 0) return {};
  // The device's memory budget has room for `parked_memory` only while the model is in use.
  if (const std::optional<uint64_t> own = model->settings().parked_memory;
      own && (model->wanted() || model->state() != PlacedModel::State::kAbsent))
    return {origin.device + "\n" + origin.model, *own};
  return {origin.device, SharedCheckpointBytes((*device)->MemoryBudget())};
}

void CheckpointKeeper::OnMade(const Supervisor& from, const std::string& model,
                              CheckpointPtr checkpoint) {
  const PlacedModel* placed = FindModel(from, model);
  if (placed == nullptr || !placed->description() || checkpoint->info.layout().empty() ||
      checkpoint->info.layout() != placed->description()->cache_layout() ||
      checkpoint->info.ids_size() > placed->description()->context())
    return;
  const wire::Checkpoint& info = checkpoint->info;
  bool has_use = !info.scope().starts_with(kSingleUseScope);
  for (const auto& [ticket, job] : requests_.all()) {
    has_use = has_use || job.command.generate().cache_scope() == info.scope();
    // The checkpoints of running replies are the last to be dropped.
    if (job.holds_slot()) cache_.OnUsed(Find(job, *job.device).checkpoint);
  }
  if (!has_use) return;
  if (observers_.on_wanted && info.after_prefill())
    observers_.on_wanted(checkpoint, info.ids_size());
  cache_.Add(std::move(checkpoint), {from.name(), model});
}

CheckpointCache::Match CheckpointKeeper::Find(const Job& job, const Supervisor& device) const {
  const wire::Generate& call = job.command.generate();
  if (call.prompt().empty() || job.restore == Job::Restore::kForbidden) return {};
  std::vector<int32_t> ids(call.prompt().begin(), call.prompt().end());
  ids.insert(ids.end(), call.reply().begin(), call.reply().end());
  ids.pop_back();  // Its logits are needed.
  return cache_.Find(device.model(job.model).description()->cache_layout(), call.cache_scope(),
                     ids);
}

SharedFd CheckpointKeeper::Offer(Job& job, const Supervisor& device) {
  const auto [checkpoint, tokens] = Find(job, device);
  job.checkpoint = checkpoint;
  if (!checkpoint) {
    if (job.command.has_generate()) job.command.mutable_generate()->clear_checkpoint();
    return nullptr;
  }
  // Nearly all prompts share a few tokens, which is no reason to keep a checkpoint.
  if (tokens * 4 >= static_cast<size_t>(checkpoint->info.ids_size())) cache_.OnUsed(checkpoint);
  if (observers_.on_wanted) observers_.on_wanted(checkpoint, tokens);
  if (job.lost_worker) job.restore = Job::Restore::kAfterCrash;
  *job.command.mutable_generate()->mutable_checkpoint() = checkpoint->info;
  return checkpoint->file;
}

void CheckpointKeeper::OnDamaged(Job& job) {
  const CheckpointPtr checkpoint = std::exchange(job.checkpoint, {}).lock();
  if (!checkpoint) return;
  cache_.Drop(checkpoint);
  if (observers_.on_damaged) observers_.on_damaged(checkpoint);
}

void CheckpointKeeper::OnCrash(Job& job, bool alone) {
  if (job.restore != Job::Restore::kAfterCrash) return;
  job.restore = Job::Restore::kForbidden;
  if (alone) return OnDamaged(job);
  // Another job may be to blame, so a file on disk is spared.
  if (const CheckpointPtr checkpoint = job.checkpoint.lock();
      checkpoint && !checkpoint->info.has_checksum())
    cache_.Drop(checkpoint);
}

void CheckpointKeeper::OnClosed(const Job& job) {
  if (const std::string& scope = job.command.generate().cache_scope();
      scope.starts_with(kSingleUseScope))
    cache_.DropScope(scope);
}

}  // namespace drover
