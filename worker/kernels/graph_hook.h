#pragma once

#include <ggml.h>

#include <atomic>
#include <unordered_map>
#include <utility>
#include <vector>

#include "worker/kernels/workspace.h"

namespace drover::kernels {

// Makes ggml's CPU backend run our kernels, through public API alone.
//
// ggml's scheduler shows each node to a callback before it computes the graph. The hook merges each
// run of nodes that we have kernels for into a segment: the first node becomes a custom operation
// that computes them all, and the others are marked as not to be computed. A Llama is one segment,
// so its threads meet at none of ggml's barriers between layers.
//
// It must outlive the graphs that it has seen, and those must run on one thread at a time.
class GraphHook {
 public:
  // `threads` is the most that ggml will compute with.
  explicit GraphHook(int threads) : workspace_(threads) {}
  GraphHook(const GraphHook&) = delete;
  GraphHook& operator=(const GraphHook&) = delete;

  // A ggml_backend_sched_eval_callback, whose user data is the hook.
  static bool OnNode(ggml_tensor* node, bool ask, void* hook);

  // Whether every node seen so far gives a token the same result in any batch.
  bool batch_invariant() const { return batch_invariant_; }

 private:
  struct Segment {
    GraphHook* hook = nullptr;
    ggml_tensor first{};  // As it was before it became a custom operation.
    std::vector<std::pair<Kernel, const ggml_tensor*>> nodes;
    std::atomic<bool> done = false;
  };

  static void OnCompute(ggml_tensor* node, int thread, int threads, void* segment);
  void Visit(ggml_tensor& node);
  void StartSegment(ggml_tensor& node, Kernel kernel);
  void Compute(Segment& segment);

  Workspace workspace_;
  // By their first node. libllama builds each new graph in the memory of the last, so entries are
  // overwritten, and do not pile up.
  std::unordered_map<const ggml_tensor*, Segment> segments_;
  Segment* growing_ = nullptr;
  bool batch_invariant_ = true;
};

}  // namespace drover::kernels
