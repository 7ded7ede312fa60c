#pragma once

#include <memory>

#include "daemon/pool/checkpoint_cache.h"
#include "worker/loop/engine.h"

namespace drover::test {

// A model with the daemon's part of the prefix cache: it keeps the checkpoints, and offers the best
// one to each call.
class CheckpointedModel final : public EngineModel {
 public:
  CheckpointedModel(std::unique_ptr<EngineModel> real, uint64_t budget)
      : cache(std::make_shared<CheckpointCache>(
            [budget](const auto& /*origin*/) { return CheckpointCache::Budget{"", budget}; })),
        real_(std::move(real)) {}

  CheckpointPtr Best(const wire::Generate& call) const {
    std::vector<int32_t> ids(call.prompt().begin(), call.prompt().end());
    ids.insert(ids.end(), call.reply().begin(), call.reply().end());
    if (!ids.empty()) ids.pop_back();
    return cache->Find(layout_, call.cache_scope(), ids).checkpoint;
  }

  absl::Status Start(uint64_t id, wire::Generate call) {
    const CheckpointPtr best = Best(call);
    if (best) {
      *call.mutable_checkpoint() = best->info;
      cache->OnUsed(best);
    }
    return Start(id, call, best ? best->file : nullptr);
  }

  absl::Status Start(uint64_t id, const wire::Generate& call, SharedFd checkpoint) override {
    return Keep(real_->Start(id, call, std::move(checkpoint)));
  }
  absl::Status Step(bool others_waiting, std::vector<wire::Report>& reports) override {
    return Keep(real_->Step(others_waiting, reports));
  }
  void Unload() { Keep(absl::OkStatus(), /*unloading=*/true).IgnoreError(); }

  wire::ModelDescription Describe() const override { return real_->Describe(); }
  absl::StatusOr<wire::TokenIds> Tokenize(const wire::Tokenize& call) const override {
    return real_->Tokenize(call);
  }
  absl::StatusOr<std::string> Detokenize(const wire::Detokenize& call) const override {
    return real_->Detokenize(call);
  }
  absl::Status Probe() override { return real_->Probe(); }
  bool IsExact() override { return real_->IsExact(); }
  absl::Status StartEncode(uint64_t id, const wire::Encode& call) override {
    return real_->StartEncode(id, call);
  }
  void Cancel(uint64_t id) override { real_->Cancel(id); }
  bool Busy() const override { return real_->Busy(); }

  std::shared_ptr<CheckpointCache> cache;
  int made = 0;

 private:
  absl::Status Keep(absl::Status status, bool unloading = false) {
    for (bool more = true; more; more = more && !unloading) {
      std::vector<CheckpointFile> all = real_->TakeCheckpoints(unloading);
      more = !all.empty();
      for (CheckpointFile& one : all) {
        ++made;
        cache->Add(std::make_shared<Checkpoint>(std::move(one.info), std::move(one.file)), {});
      }
    }
    return status;
  }

  std::unique_ptr<EngineModel> real_;
  std::string layout_ = real_->Describe().cache_layout();
};

}  // namespace drover::test
