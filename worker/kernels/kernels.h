// Each function finds the kernel for a node of its kind, on the current target. It returns null for
// types, layouts and options that are left to ggml.
//
// No kernel's result for a token depends on the other tokens in the batch, or on the number of
// threads. docs/kernels.md explains how.
#pragma once

#include <ggml.h>

#include "worker/kernels/workspace.h"

namespace drover::kernels {

// MUL_MAT and MUL_MAT_ID, in 8-bit integers, for the common quantized types.
Kernel FindQuantizedMatMul(const ggml_tensor& node);
// MUL_MAT and MUL_MAT_ID, in F32, for any type.
Kernel FindFloatMatMul(const ggml_tensor& node);
// FLASH_ATTN_EXT.
Kernel FindAttention(const ggml_tensor& node);
// ROPE.
Kernel FindRope(const ggml_tensor& node);
// ADD, MUL, SCALE, NORM, RMS_NORM, and the activation functions in GLU and UNARY.
Kernel FindRowArithmetic(const ggml_tensor& node);
// GET_ROWS, SET_ROWS and CPY.
Kernel FindRowCopy(const ggml_tensor& node);

}  // namespace drover::kernels
