#pragma once

#include <llama.h>

#include <vector>

#include "worker/llama/vision/projector.h"

namespace drover {

// A llama_batch with some tokens of one image run. libllama cannot mix those with text.
class ImageBatch {
 public:
  // `start` is the position of the whole run. The embedding must outlive this object.
  ImageBatch(const ImageEmbedding& embedding, size_t first, size_t count, llama_seq_id sequence,
             llama_pos start);
  ImageBatch(const ImageBatch&) = delete;
  ImageBatch& operator=(const ImageBatch&) = delete;

  const llama_batch& get() const { return batch_; }

 private:
  llama_seq_id sequence_;
  std::vector<llama_pos> positions_;
  std::vector<int32_t> sequence_counts_;
  std::vector<llama_seq_id*> sequences_;
  std::vector<int8_t> wants_logits_;
  llama_batch batch_{};
};

}  // namespace drover
