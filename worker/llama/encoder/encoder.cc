#include "worker/llama/encoder/encoder.h"

#include <algorithm>
#include <cmath>
#include "absl/strings/str_cat.h"
#include "lib/errors/macros.h"
#include "lib/text/utf8.h"

namespace drover {
namespace {

// Larger batches make the matmuls no faster, and the attention mask grows quadratically.
constexpr int kPackedTokens = 128;

}  // namespace

Encoder::Encoder(Parts parts, std::unique_ptr<BertHead> head)
    : LoadedModel(std::move(parts)),
      head_(std::move(head)),
      width_(llama_model_n_embd_out(parts_.model.get())),
      batch_(parts_.context_size, head_ && head_->has_types() ? width_ : 0) {}

bool Encoder::Pools() const {
  return llama_pooling_type(parts_.context.get()) != LLAMA_POOLING_TYPE_NONE;
}

wire::ModelDescription Encoder::Describe() const {
  wire::ModelDescription description = LoadedModel::Describe();
  vocabulary_.DescribeWrapping(description);
  description.set_width(head_ ? head_->outputs() : width_);
  if (!head_) {
    description.set_output(Pools() ? wire::OUTPUT_EMBEDDING : wire::OUTPUT_NOTHING);
  } else if (head_->outputs() == 1) {
    description.set_output(wire::OUTPUT_SCORE);
  } else {
    description.set_output(wire::OUTPUT_LABELS);
    for (int i = 0; i < head_->outputs(); ++i) {
      const char* label = llama_model_cls_label(parts_.model.get(), i);
      description.add_labels(label != nullptr ? ToValidUtf8(label) : absl::StrCat("LABEL_", i));
    }
  }
  return description;
}

absl::Status Encoder::Read(const std::vector<const wire::Sequence*>& sequences) {
  batch_.Clear();
  for (int index = 0; index < std::ssize(sequences); ++index) {
    const wire::Sequence& sequence = *sequences[index];
    const int first = batch_.get().n_tokens;
    batch_.Add(index, 0, sequence.ids(), /*logits_from=*/0);
    for (int i = 0; batch_.get().embd != nullptr && i < sequence.ids_size(); ++i) {
      RETURN_IF_ERROR(head_->Embed(sequence.ids(i), sequence.second() > 0 && i >= sequence.second(),
                                   batch_.get().embd + ptrdiff_t{first + i} * width_));
    }
  }
  // A decoder-only embedding model has a KV cache, which would still hold the previous batch.
  if (llama_memory_t memory = llama_get_memory(parts_.context.get()))
    llama_memory_clear(memory, false);
  return Run(batch_.get());
}

absl::Status Encoder::VectorOf(int sequence, wire::Vector& out) const {
  const float* state = llama_get_embeddings_seq(parts_.context.get(), sequence);
  if (state == nullptr) return absl::InternalError("the model gave no vector");
  std::vector<float> values(state, state + width_);
  if (head_) values = head_->Apply(values);
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    return absl::InternalError("the model's output has NaN or infinite values");
  }
  out.mutable_values()->Assign(values.begin(), values.end());
  return absl::OkStatus();
}

absl::Status Encoder::Probe() {
  wire::Sequence sequence;
  sequence.add_ids(vocabulary_.size() / 2);
  sequence.add_ids(vocabulary_.size() / 3);
  RETURN_IF_ERROR(Read({&sequence}));
  wire::Vector vector;
  return Pools() ? VectorOf(0, vector) : absl::OkStatus();
}

absl::Status Encoder::Start(uint64_t /*id*/, const wire::Generate& /*call*/,
                            SharedFd /*checkpoint*/) {
  return absl::UnimplementedError("the model generates no text");
}

absl::Status Encoder::StartEncode(uint64_t id, const wire::Encode& call) {
  const auto fits = [&](const wire::Sequence& sequence) {
    return !sequence.ids().empty() && sequence.ids_size() <= parts_.context_size &&
           std::ranges::all_of(sequence.ids(), [&](int32_t token) {
             return token >= 0 && token < vocabulary_.size();
           });
  };
  if (!Pools() || call.done() >= call.sequences_size() ||
      !std::ranges::all_of(call.sequences(), fits)) {
    return absl::InvalidArgumentError("the request does not fit the model");
  }
  requests_.push_back({id, call});
  return absl::OkStatus();
}

void Encoder::Cancel(uint64_t id) {
  requests_.remove_if([&](const Request& call) { return call.id == id; });
}

absl::Status Encoder::Step(bool /*others_waiting*/, std::vector<wire::Report>& reports) {
  std::vector<const wire::Sequence*> sequences;
  std::vector<int> taken;  // The number of sequences taken from each call, in queue order.
  int room = std::min(kPackedTokens, parts_.context_size);
  for (const Request& call : requests_) {
    int count = 0;
    for (int i = call.work.done(); i < call.work.sequences_size(); ++i, ++count) {
      const wire::Sequence& next = call.work.sequences(i);
      if (sequences.size() == kMaxSequences || (!sequences.empty() && next.ids_size() > room))
        break;
      room -= next.ids_size();
      sequences.push_back(&next);
    }
    if (count == 0) break;
    taken.push_back(count);
  }
  RETURN_IF_ERROR(Read(sequences));

  int sequence = 0;
  for (const int count : taken) {
    Request& call = requests_.front();
    wire::Report& report = reports.emplace_back();
    report.set_id(call.id);
    for (int i = 0; i < count; ++i)
      RETURN_IF_ERROR(VectorOf(sequence++, *report.mutable_progress()->add_vectors()));
    call.work.set_done(call.work.done() + count);
    report.set_last(call.work.done() == call.work.sequences_size());
    requests_.splice(requests_.end(), requests_, requests_.begin());
    if (report.last()) requests_.pop_back();
  }
  return absl::OkStatus();
}

}  // namespace drover
