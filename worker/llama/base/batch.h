#pragma once

#include <llama.h>

#include <span>

namespace drover {

// Owns a llama_batch: the tokens of one llama_decode() call.
class Batch {
 public:
  // With a non-zero `width`, the batch holds an input embedding of that length in place of each
  // token id. The caller fills in the embeddings.
  explicit Batch(int capacity, int width = 0) : batch_(llama_batch_init(capacity, width, 1)) {}
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch() { llama_batch_free(batch_); }

  void Clear() { batch_.n_tokens = 0; }

  // Adds `ids` to a sequence starting at `position`, and returns the batch index of the last.
  // The tokens from the position `logits_from` on get logits.
  int Add(llama_seq_id sequence, size_t position, std::span<const llama_token> ids,
          size_t logits_from) {
    for (const llama_token id : ids) {
      const int i = batch_.n_tokens++;
      if (batch_.token != nullptr) batch_.token[i] = id;
      batch_.logits[i] = position >= logits_from ? 1 : 0;
      batch_.pos[i] = static_cast<llama_pos>(position++);
      batch_.n_seq_id[i] = 1;
      batch_.seq_id[i][0] = sequence;
    }
    return batch_.n_tokens - 1;
  }

  const llama_batch& get() const { return batch_; }

 private:
  llama_batch batch_;
};

}  // namespace drover
