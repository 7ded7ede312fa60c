#include "worker/kernels/product.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "absl/log/check.h"
#include "worker/kernels/tensor.h"

namespace drover::kernels {
namespace {

// The columns of a batch share the unpacking of each panel of weights. They should stay in the L2
// cache together, and their sums in L1.
size_t MaxBatchSize(const ggml_tensor& weights) {
  constexpr size_t kBytes = 512 << 10;
  const size_t column = Extent(weights, 0) * (ggml_is_quantized(weights.type) ? 1 : sizeof(float));
  return 128 * column <= kBytes ? 128 : 64;
}

}  // namespace

bool Product::Supports(const ggml_tensor& node) {
  return HasReadableRows(*node.src[0]) && HasFloatRows(*node.src[1]) && HasFloatRows(node);
}

Product::Product(const ggml_tensor& node, Workspace& workspace)
    : node_(node), workspace_(workspace), max_batch_size_(MaxBatchSize(*node.src[0])) {
  columns_.reserve(RowCount(node));
  if (node.op == GGML_OP_MUL_MAT_ID) {
    ListColumnsByExpert();
  } else {
    ListColumns();
  }
}

// Broadcasting: if there are fewer weight matrices than planes of columns, consecutive planes share
// a matrix.
void Product::ListColumns() {
  const ggml_tensor& weights = *node_.src[0];
  for (size_t i3 = 0; i3 < Extent(node_, 3); ++i3) {
    for (size_t i2 = 0; i2 < Extent(node_, 2); ++i2) {
      const uint8_t* matrix = Row(weights, {0, i2 * Extent(weights, 2) / Extent(node_, 2),
                                            i3 * Extent(weights, 3) / Extent(node_, 3)});
      for (size_t i1 = 0; i1 < Extent(node_, 1); ++i1)
        Add(matrix, Row<float>(*node_.src[1], {i1, i2, i3}), Row<float>(node_, {i1, i2, i3}));
    }
  }
}

void Product::ListColumnsByExpert() {
  const ggml_tensor& weights = *node_.src[0];
  const ggml_tensor& ids = *node_.src[2];
  std::vector<std::tuple<size_t, size_t, size_t>> choices;
  for (size_t token = 0; token < Extent(ids, 1); ++token) {
    for (size_t rank = 0; rank < Extent(ids, 0); ++rank)
      choices.emplace_back(IndexAt(ids, rank, {token}), token, rank);
  }
  std::ranges::sort(choices);
  for (const auto& [expert, token, rank] : choices) {
    CHECK_LT(expert, Extent(weights, 2)) << "the router chose an expert that does not exist";
    Add(Row(weights, {0, expert}), RepeatedRow<float>(*node_.src[1], {rank, token}),
        Row<float>(node_, {rank, token}));
  }
}

void Product::Add(const uint8_t* matrix, const float* in, float* out) {
  if (batches_.empty() || batches_.back().matrix != matrix ||
      batches_.back().size == max_batch_size_)
    batches_.push_back({matrix, columns_.size(), 0});
  ++batches_.back().size;
  columns_.push_back({in, out, batches_.size() - 1});
}

void Product::PrepareColumns(ColumnKernel kernel) {
  const ggml_tensor* last = workspace_.activations_of;
  if (last != nullptr && last->src[1] == node_.src[1] && last->src[2] == node_.src[2] &&
      last->src[0]->type == node_.src[0]->type && last->src[0]->ne[2] == node_.src[0]->ne[2] &&
      last->src[0]->ne[3] == node_.src[0]->ne[3])
    return;
  workspace_.team.ParallelForItems(columns_.size(), depth(), [&](size_t index) {
    const Batch& batch = batches_[columns_[index].batch];
    kernel(batch, index - batch.first, columns_[index].in);
  });
  workspace_.activations_of = &node_;
}

void Product::Multiply(size_t width, RowsKernel kernel) {
  const size_t rows = Extent(node_, 0);
  const size_t panels = DivideUp(rows, width);
  workspace_.team.ParallelFor(batches_.size() * panels, [&](size_t task, int thread) {
    const Batch& batch = batches_[task / panels];
    const size_t first = task % panels * width;
    const size_t count = std::min(width, rows - first);
    auto* sums = workspace_.per_thread[thread].Reserve<float>(batch.size * width);
    kernel(batch, batch.matrix + first * row_stride(), count, sums);
    for (size_t i = 0; i < batch.size; ++i)
      std::copy_n(sums + i * width, count, columns_[batch.first + i].out + first);
  });
}

}  // namespace drover::kernels
