// Addressing the rows of ggml's tensors.
#pragma once

#include <ggml.h>

#include <cstddef>
#include <cstdint>

namespace drover::kernels {

constexpr size_t DivideUp(size_t value, size_t unit) { return (value + unit - 1) / unit; }
constexpr size_t RoundUp(size_t value, size_t unit) { return DivideUp(value, unit) * unit; }

inline size_t Extent(const ggml_tensor& tensor, int dimension) {
  return static_cast<size_t>(tensor.ne[dimension]);
}

inline size_t RowCount(const ggml_tensor& tensor) {
  return Extent(tensor, 1) * Extent(tensor, 2) * Extent(tensor, 3);
}

// The position of a row in dimensions 1 to 3.
struct RowIndex {
  size_t i1 = 0;
  size_t i2 = 0;
  size_t i3 = 0;
};

// index % extent, avoiding the slow division in the common cases.
inline size_t Wrap(size_t index, size_t extent) {
  if (index < extent) return index;
  return extent == 1 ? 0 : index % extent;
}

inline RowIndex NthRow(const ggml_tensor& tensor, size_t row) {
  if (row < Extent(tensor, 1)) return {row, 0, 0};
  const size_t plane = row / Extent(tensor, 1);
  const size_t i1 = row % Extent(tensor, 1);
  if (plane < Extent(tensor, 2)) return {i1, plane, 0};
  return {i1, plane % Extent(tensor, 2), plane / Extent(tensor, 2)};
}

template <typename T = uint8_t>
T* Row(const ggml_tensor& tensor, RowIndex at) {
  return reinterpret_cast<T*>(static_cast<uint8_t*>(tensor.data) + at.i1 * tensor.nb[1] +
                              at.i2 * tensor.nb[2] + at.i3 * tensor.nb[3]);
}

// A row of a tensor that is broadcast to a larger shape.
template <typename T>
const T* RepeatedRow(const ggml_tensor& tensor, RowIndex at) {
  return Row<T>(tensor, {Wrap(at.i1, Extent(tensor, 1)), Wrap(at.i2, Extent(tensor, 2)),
                         Wrap(at.i3, Extent(tensor, 3))});
}

// Element `i0` of a row of I32 or I64 indices.
inline size_t IndexAt(const ggml_tensor& indices, size_t i0, RowIndex at) {
  const uint8_t* value = Row(indices, at) + i0 * indices.nb[0];
  return indices.type == GGML_TYPE_I64 ? *reinterpret_cast<const int64_t*>(value)
                                       : *reinterpret_cast<const int32_t*>(value);
}

inline float FloatParameter(const ggml_tensor& node, int index) {
  return __builtin_bit_cast(float, node.op_params[index]);
}

// Whether the values of each row are adjacent in memory.
inline bool HasDenseRows(const ggml_tensor& tensor) {
  return tensor.nb[0] == ggml_type_size(tensor.type);
}

inline bool HasFloatRows(const ggml_tensor& tensor) {
  return tensor.type == GGML_TYPE_F32 && HasDenseRows(tensor);
}

// Whether the rows are dense, and of a type that can be converted to F32.
inline bool HasReadableRows(const ggml_tensor& tensor) {
  return HasDenseRows(tensor) &&
         (tensor.type == GGML_TYPE_F32 || ggml_get_type_traits(tensor.type)->to_float != nullptr);
}

}  // namespace drover::kernels
