#pragma once

#include <ggml.h>

#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "worker/kernels/workspace.h"

namespace drover::kernels {

// A MUL_MAT or MUL_MAT_ID node, as a list of columns that are each multiplied by a weight matrix. A
// column is one token's activations. This class divides the work among threads, and the kernels do
// the arithmetic.
class Product {
 public:
  // Consecutive columns that have the same matrix.
  struct Batch {
    const uint8_t* matrix;
    size_t first;
    size_t size;
  };
  // Multiplies `count` rows of the batch's matrix, from `rows` on. Sets sums[c * width + r] for
  // each column c of the batch and each row r, where `width` is as given to Multiply().
  using RowsKernel =
      absl::FunctionRef<void(const Batch& batch, const uint8_t* rows, size_t count, float* sums)>;
  // Converts column `index` of the batch to the form that the kernel reads.
  using ColumnKernel =
      absl::FunctionRef<void(const Batch& batch, size_t index, const float* values)>;

  static bool Supports(const ggml_tensor& node);

  Product(const ggml_tensor& node, Workspace& workspace);

  size_t depth() const { return static_cast<size_t>(node_.src[0]->ne[0]); }
  size_t row_stride() const { return node_.src[0]->nb[1]; }
  size_t column_count() const { return columns_.size(); }

  // Calls `kernel` for each column, to fill the workspace's `activations`. Does nothing if that
  // buffer already holds the same columns, converted for the same type of weights.
  void PrepareColumns(ColumnKernel kernel);
  // Computes the node, `width` rows at a time.
  void Multiply(size_t width, RowsKernel kernel);

 private:
  struct Column {
    const float* in;
    float* out;
    size_t batch;
  };

  void ListColumns();
  void ListColumnsByExpert();
  void Add(const uint8_t* matrix, const float* in, float* out);

  const ggml_tensor& node_;
  Workspace& workspace_;
  size_t max_batch_size_;
  absl::InlinedVector<Column, 16> columns_;
  absl::InlinedVector<Batch, 8> batches_;
};

}  // namespace drover::kernels
