#include "worker/kernels/graph_hook.h"

#include <ggml-cpp.h>

#include <algorithm>
#include <array>

#include "worker/kernels/operations.h"

namespace drover::kernels {
namespace {

bool ComputesNothing(const ggml_tensor& node) {
  return node.op == GGML_OP_NONE || node.op == GGML_OP_VIEW || node.op == GGML_OP_RESHAPE ||
         node.op == GGML_OP_PERMUTE || node.op == GGML_OP_TRANSPOSE || ggml_is_empty(&node) ||
         (node.flags & GGML_TENSOR_FLAG_COMPUTE) == 0;
}

// The layout of a custom operation's parameters is private, so ggml makes one for us to copy.
void MakeCustom(ggml_tensor& node, ggml_custom_op_t function, void* data) {
  alignas(GGML_MEM_ALIGN) std::array<char, 2 * sizeof(ggml_tensor)> memory;
  const ggml_context_ptr context(ggml_init({memory.size(), memory.data(), /*no_alloc=*/true}));
  const ggml_tensor* custom = ggml_custom_4d(context.get(), GGML_TYPE_F32, 1, 1, 1, 1, nullptr, 0,
                                             function, GGML_N_TASKS_MAX, data);
  node.op = custom->op;
  std::ranges::copy(custom->op_params, node.op_params);
}

}  // namespace

bool GraphHook::OnNode(ggml_tensor* node, bool /*ask*/, void* hook) {
  static_cast<GraphHook*>(hook)->Visit(*node);
  // True would ask to see the node's result, and split the graph there.
  return false;
}

void GraphHook::Visit(ggml_tensor& node) {
  if (ComputesNothing(node)) return;
  if (const auto known = node.op == GGML_OP_CUSTOM ? segments_.find(&node) : segments_.end();
      known != segments_.end()) {
    // The graph is being run again.
    known->second.done = false;
    return;
  }
  const Kernel kernel = FindKernel(node);
  batch_invariant_ = batch_invariant_ && IsBatchInvariant(node, kernel != nullptr);
  if (kernel == nullptr) {
    growing_ = nullptr;
  } else if (growing_ == nullptr) {
    StartSegment(node, kernel);
  } else {
    growing_->nodes.emplace_back(kernel, &node);
    node.flags &= ~GGML_TENSOR_FLAG_COMPUTE;
  }
}

void GraphHook::StartSegment(ggml_tensor& node, Kernel kernel) {
  growing_ = &segments_[&node];
  growing_->hook = this;
  growing_->first = node;
  growing_->nodes = {{kernel, &growing_->first}};
  growing_->done = false;
  MakeCustom(node, OnCompute, growing_);
}

void GraphHook::OnCompute(ggml_tensor* /*node*/, int thread, int /*threads*/, void* segment) {
  Segment& self = *static_cast<Segment*>(segment);
  if (thread == 0) {
    self.hook->Compute(self);
  } else if (!self.done) {
    self.hook->workspace_.team.Help(thread, self.done);
  }
}

void GraphHook::Compute(Segment& segment) {
  growing_ = nullptr;
  workspace_.ForgetInputs();
  for (const auto& [kernel, node] : segment.nodes) {
    kernel(*node, workspace_);
    // A node that is a view has written into another tensor.
    if (node->view_src != nullptr) workspace_.activations_of = nullptr;
  }
  workspace_.team.Dismiss(segment.done);
}

}  // namespace drover::kernels
