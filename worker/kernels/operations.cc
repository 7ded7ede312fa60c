#include "worker/kernels/operations.h"

#include "worker/kernels/kernels.h"

namespace drover::kernels {

Kernel FindKernel(const ggml_tensor& node) {
  switch (node.op) {
    case GGML_OP_MUL_MAT:
    case GGML_OP_MUL_MAT_ID: {
      const Kernel quantized = FindQuantizedMatMul(node);
      return quantized != nullptr ? quantized : FindFloatMatMul(node);
    }
    case GGML_OP_FLASH_ATTN_EXT:
      return FindAttention(node);
    case GGML_OP_ROPE:
      return FindRope(node);
    case GGML_OP_ADD:
    case GGML_OP_MUL:
    case GGML_OP_SCALE:
    case GGML_OP_NORM:
    case GGML_OP_RMS_NORM:
    case GGML_OP_GLU:
    case GGML_OP_UNARY:
      return FindRowArithmetic(node);
    case GGML_OP_GET_ROWS:
    case GGML_OP_SET_ROWS:
    case GGML_OP_CPY:
      return FindRowCopy(node);
    default:
      return nullptr;
  }
}

bool IsBatchInvariant(const ggml_tensor& node, bool ours) {
  if (ours) return true;
  switch (node.op) {
    // A softmax with a mask is attention, whose row length depends on the batch. Without a mask it
    // is a mixture-of-experts router.
    case GGML_OP_SOFT_MAX:
      return node.src[1] == nullptr;
    // These only move values.
    case GGML_OP_CONCAT:
    case GGML_OP_CONT:
    case GGML_OP_CPY:
    case GGML_OP_DUP:
    case GGML_OP_FILL:
    case GGML_OP_GET_ROWS:
    case GGML_OP_PAD:
    case GGML_OP_REPEAT:
    case GGML_OP_SET_ROWS:
    // These compute each value, or each token's row, on its own.
    case GGML_OP_ADD:
    case GGML_OP_ADD_ID:
    case GGML_OP_ARGSORT:
    case GGML_OP_CLAMP:
    case GGML_OP_DIV:
    case GGML_OP_GLU:
    case GGML_OP_L2_NORM:
    case GGML_OP_MUL:
    case GGML_OP_ROPE:
    case GGML_OP_SQR:
    case GGML_OP_SQRT:
    case GGML_OP_SSM_CONV:
    case GGML_OP_SUB:
    case GGML_OP_SUM_ROWS:
    case GGML_OP_TOP_K:
    case GGML_OP_UNARY:
      return true;
    default:
      return false;
  }
}

}  // namespace drover::kernels
