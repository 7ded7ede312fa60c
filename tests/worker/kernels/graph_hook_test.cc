#include "worker/kernels/graph_hook.h"

#include <ggml-cpp.h>
#include <gtest/gtest.h>

namespace drover::kernels {
namespace {

TEST(GraphHook, OneOperationThatDependsOnTheBatchMakesAModelInexact) {
  const ggml_context_ptr context(ggml_init({1 << 16, nullptr, /*no_alloc=*/true}));
  ggml_tensor* scores = ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, 8, 8);
  GraphHook hook(1);
  const auto invariant_after = [&](ggml_tensor* node) {
    node->flags |= GGML_TENSOR_FLAG_COMPUTE;
    GraphHook::OnNode(node, /*ask=*/true, &hook);
    return hook.batch_invariant();
  };
  EXPECT_TRUE(invariant_after(ggml_mul_mat(context.get(), scores, scores)));
  EXPECT_TRUE(invariant_after(ggml_soft_max(context.get(), scores)));
  EXPECT_FALSE(invariant_after(ggml_soft_max_ext(context.get(), scores, /*mask=*/scores, 1, 0)));
  EXPECT_FALSE(invariant_after(ggml_add(context.get(), scores, scores)));
}

}  // namespace
}  // namespace drover::kernels
