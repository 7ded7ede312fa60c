// What we know of each of ggml's operations.
#pragma once

#include <ggml.h>

#include "worker/kernels/workspace.h"

namespace drover::kernels {

// Our kernel for `node`, or null if it is left to ggml.
Kernel FindKernel(const ggml_tensor& node);

// Whether a token's part of `node` is known to be the same in every batch and with any number of
// threads, when the node runs in our kernel (`ours`) or in ggml's.
bool IsBatchInvariant(const ggml_tensor& node, bool ours);

}  // namespace drover::kernels
