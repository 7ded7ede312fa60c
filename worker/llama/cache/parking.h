#pragma once

#include <llama.h>

#include <algorithm>
#include <list>
#include <span>
#include <vector>

#include "worker/llama/cache/snapshot.h"

namespace drover {

inline size_t CommonPrefix(std::span<const llama_token> a, std::span<const llama_token> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

// Copies of conversations that have left the model's cache, in a bounded amount of RAM. The one
// that has been unused longest goes first.
class Parking {
 public:
  struct Copy {
    std::vector<llama_token> ids;
    Snapshot state;
    bool rewinds = false;  // Any start of it can be used, and not only the whole.
  };

  Parking(llama_context* context, uint64_t budget, bool can_rewind)
      : context_(context), budget_(budget), can_rewind_(can_rewind) {}

  // Keeps a copy of the sequence, which holds `ids`, unless that would take more than the
  // budget, or the place of `needed`, which may be null.
  void Keep(llama_seq_id sequence, std::span<const llama_token> ids, const Copy* needed);
  const std::list<Copy>& copies() const { return copies_; }
  // Replaces the sequence by one of copies(). If that fails, the sequence is empty.
  bool Restore(const Copy& copy, llama_seq_id sequence);

 private:
  void MoveToFront(const Copy& copy);

  llama_context* context_;
  uint64_t budget_;
  bool can_rewind_;
  uint64_t used_ = 0;
  std::list<Copy> copies_;  // The latest first.
};

}  // namespace drover
