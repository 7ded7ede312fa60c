#pragma once

#include <list>
#include <memory>
#include <vector>
#include "worker/llama/base/loaded_model.h"
#include "worker/llama/encoder/bert_head.h"

namespace drover {

// An embedding, reranking or classification model. It processes each sequence in one pass and
// returns a vector: the embedding, or the logits of its head. A step packs sequences from all
// running calls into one batch.
class Encoder final : public LoadedModel {
 public:
  static constexpr int kMaxSequences = 64;

  // `head` may be null.
  Encoder(Parts parts, std::unique_ptr<BertHead> head);

  wire::ModelDescription Describe() const override;
  absl::Status Probe() override;
  absl::Status Start(uint64_t id, const wire::Generate& call, SharedFd checkpoint) override;
  absl::Status StartEncode(uint64_t id, const wire::Encode& call) override;
  void Cancel(uint64_t id) override;
  bool Busy() const override { return !requests_.empty(); }
  absl::Status Step(bool others_waiting, std::vector<wire::Report>& reports) override;

 private:
  struct Request {
    uint64_t id;
    wire::Encode work;
  };

  bool Pools() const;
  absl::Status Read(const std::vector<const wire::Sequence*>& sequences);
  // Returns the output for the sequence with that index in the last Read().
  absl::Status VectorOf(int sequence, wire::Vector& out) const;

  std::unique_ptr<BertHead> head_;
  int width_;
  Batch batch_;
  std::list<Request> requests_;  // The first has waited longest for its turn.
};

}  // namespace drover
