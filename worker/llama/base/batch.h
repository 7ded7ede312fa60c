#pragma once

#include <llama.h>

#include <algorithm>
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
  // `want_logits` applies only to that last token.
  int Add(llama_seq_id sequence, size_t position, std::span<const llama_token> ids,
          bool want_logits) {
    for (const llama_token id : ids) {
      const int i = batch_.n_tokens++;
      if (batch_.token != nullptr) batch_.token[i] = id;
      batch_.pos[i] = static_cast<llama_pos>(position++);
      batch_.n_seq_id[i] = 1;
      batch_.seq_id[i][0] = sequence;
      batch_.logits[i] = 0;
    }
    batch_.logits[batch_.n_tokens - 1] = want_logits ? 1 : 0;
    return batch_.n_tokens - 1;
  }

  void WantAllOutputs() { std::fill_n(batch_.logits, batch_.n_tokens, 1); }
  const llama_batch& get() const { return batch_; }

 private:
  llama_batch batch_;
};

}  // namespace drover
