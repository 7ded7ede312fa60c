// Maps ggml's operations to Drover's kernels, and says which of them are batch-invariant.
#pragma once

#include <ggml.h>

#include "worker/kernels/workspace.h"

namespace drover::kernels {

// Our kernel for `node`, or null if it is left to ggml.
Kernel FindKernel(const ggml_tensor& node);

// Whether `node` is known to give each token the same result in every batch and with any number of
// threads. `ours` says whether the node runs in Drover's kernel or in ggml's.
bool IsBatchInvariant(const ggml_tensor& node, bool ours);

}  // namespace drover::kernels
