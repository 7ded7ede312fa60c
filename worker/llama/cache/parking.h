#pragma once

#include <llama.h>

#include <algorithm>
#include <list>
#include <span>
#include <string>
#include <vector>

#include "worker/llama/cache/snapshot.h"

namespace drover {

inline size_t CommonPrefix(std::span<const llama_token> a, std::span<const llama_token> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

// The RAM tier of the prefix cache. It holds ("parks") copies of the KV state of conversations that
// were evicted from their slots, within a byte budget, and drops the least recently used first.
// Owned by SlotCache.
class Parking {
 public:
  struct Copy {
    std::string scope;
    std::vector<llama_token> ids;
    Snapshot state;
    bool rewinds = false;  // Any prefix of the copy can be reused, not only the whole.
  };

  Parking(llama_context* context, uint64_t budget, bool can_rewind)
      : context_(context), budget_(budget), can_rewind_(can_rewind) {}

  // Parks a copy of `sequence`, which holds `ids`. Does nothing if the copy would exceed the
  // budget, or could only fit by evicting `needed`, which may be null.
  void Keep(llama_seq_id sequence, const std::string& scope, std::span<const llama_token> ids,
            const Copy* needed);
  const std::list<Copy>& copies() const { return copies_; }
  // Replaces the sequence by one of copies(). If that fails, the sequence is empty.
  bool Restore(const Copy& copy, llama_seq_id sequence);

 private:
  void MoveToFront(const Copy& copy);

  llama_context* context_;
  uint64_t budget_;
  bool can_rewind_;
  uint64_t used_ = 0;
  std::list<Copy> copies_;  // Most recently used first.
};

}  // namespace drover
