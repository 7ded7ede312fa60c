#pragma once

#include <llama.h>

#include <algorithm>
#include <list>
#include <span>
#include <string>
#include <vector>

#include "worker/llama/cache/contents.h"

namespace drover {

// The RAM tier of the prefix cache. It holds ("parks") copies of the KV state of conversations that
// were evicted from their slots, within a byte budget, and drops the least recently used first.
// Owned by SlotCache.
class Parking {
 public:
  struct Copy {
    std::string scope;
    Contents contents;
    Snapshot state;
    bool rewinds = false;  // Any prefix of the copy can be reused.

    size_t bytes() const { return state.size() + contents.checkpoint_bytes(); }
  };

  Parking(llama_context* context, uint64_t budget) : context_(context), budget_(budget) {}

  // Parks a copy of `sequence`, which holds `contents`. Does nothing if the copy would exceed the
  // budget, or could only fit by evicting `needed`, which may be null.
  void Keep(llama_seq_id sequence, const std::string& scope, Contents contents, bool rewinds,
            const Copy* needed);
  const std::list<Copy>& copies() const { return copies_; }
  // Replaces the sequence by one of copies(). If that fails, the sequence is empty.
  bool Restore(const Copy& copy, llama_seq_id sequence);

 private:
  void MoveToFront(const Copy& copy);

  llama_context* context_;
  uint64_t budget_;
  uint64_t used_ = 0;
  std::list<Copy> copies_;  // Most recently used first.
};

}  // namespace drover
