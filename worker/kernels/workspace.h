#pragma once

#include <ggml.h>
#include <hwy/aligned_allocator.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/log/check.h"
#include "worker/kernels/team.h"

namespace drover::kernels {

// Memory that is aligned for vectors, and kept from one use to the next.
class Buffer {
 public:
  // Room for `count` values. What the buffer held is lost if it has to grow.
  template <typename T>
  T* Reserve(size_t count) {
    if (count * sizeof(T) > size_) {
      size_ = count * sizeof(T) * 5 / 4;
      bytes_.reset();
      bytes_ = hwy::AllocateAligned<uint8_t>(size_);
      CHECK(bytes_ != nullptr) << "no memory for a buffer of " << size_ << " bytes";
    }
    return reinterpret_cast<T*>(bytes_.get());
  }

 private:
  hwy::AlignedFreeUniquePtr<uint8_t[]> bytes_;
  size_t size_ = 0;
};

// The threads and scratch memory that kernels use. Only one graph may use it at a time.
struct Workspace {
  explicit Workspace(int threads) : team(threads), per_thread(threads) {}

  // Invalidates the cached activations and RoPE table. Call when tensor values may have changed.
  void ForgetInputs() { activations_of = rope_table_of = nullptr; }

  Team team;
  std::vector<Buffer> per_thread;
  Buffer shared;

  // The input of the last matrix multiplication, in the form that its kernel reads. The query, key
  // and value projections share one, and so do the gate and up projections.
  Buffer activations;
  const ggml_tensor* activations_of = nullptr;  // That multiplication's node.

  // The sines and cosines of the last RoPE, which most layers share.
  Buffer rope_table;
  const ggml_tensor* rope_table_of = nullptr;  // That RoPE's node.
};

// Computes `node` from its sources. Must be called on the team's leader thread.
using Kernel = void (*)(const ggml_tensor& node, Workspace& workspace);

}  // namespace drover::kernels
