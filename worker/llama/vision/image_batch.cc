#include "worker/llama/vision/image_batch.h"

#include <span>

namespace drover {

ImageBatch::ImageBatch(const ImageEmbedding& embedding, size_t first, size_t count,
                       llama_seq_id sequence, llama_pos start)
    : sequence_(sequence),
      sequence_counts_(count, 1),
      sequences_(count, &sequence_),
      wants_logits_(count) {
  for (const auto& section : embedding.coordinates) {
    for (const auto& [offset, per_start] : std::span(section).subspan(first, count))
      positions_.push_back(offset + per_start * start);
  }
  const size_t width = embedding.values.size() / embedding.tokens();
  batch_ = {.n_tokens = static_cast<int32_t>(count),
            .embd = const_cast<float*>(&embedding.values[first * width]),  // It is only read.
            .pos = positions_.data(),
            .n_seq_id = sequence_counts_.data(),
            .seq_id = sequences_.data(),
            .logits = wants_logits_.data()};
}

}  // namespace drover
