// Operations that copy rows and convert their type: embedding lookups, writes to the KV cache, and
// casts.
#include "absl/log/check.h"
#include "worker/kernels/kernels.h"
#include "worker/kernels/tensor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/row_copy.cc"
#include <hwy/foreach_target.h>

#include "worker/kernels/activations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drover::kernels::HWY_NAMESPACE {
namespace {

void ToHalves(const float* from, size_t count, uint8_t* to) {
  size_t i = 0;
  // Without a hardware instruction, Highway's F16 conversion loses infinities, which attention
  // masks rely on.
#if !HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX2
  for (; i + kLanes <= count; i += kLanes) {
    hn::StoreU(hn::DemoteTo(kNarrowF16, hn::LoadU(kF32, from + i)), kNarrowF16,
               reinterpret_cast<hwy::float16_t*>(to) + i);
  }
#endif
  ggml_fp32_to_fp16_row(from + i, reinterpret_cast<ggml_fp16_t*>(to) + i,
                        static_cast<int64_t>(count - i));
}

// Each block is an F16 scale and 32 codes.
void ToQ8Blocks(const float* from, size_t count, uint8_t* to) {
  for (const float* end = from + count; from < end; from += 32, to += 34) {
    const float scale = QuantizeToBytes(from, 32, reinterpret_cast<int8_t*>(to) + 2);
    *reinterpret_cast<ggml_fp16_t*>(to) = ggml_fp32_to_fp16(scale);
  }
}

void GetRows(const ggml_tensor& node, Workspace& workspace) {
  const ggml_tensor& table = *node.src[0];
  workspace.team.ParallelForItems(RowCount(node), Extent(node, 0), [&](size_t row) HWY_ATTR {
    const RowIndex at = NthRow(node, row);
    const size_t index = IndexAt(*node.src[1], at.i1, {at.i2, at.i3});
    CHECK_LT(index, Extent(table, 1)) << "a row to read is outside " << table.name;
    ToFloats(table.type, Row(table, {index, at.i2, at.i3}), Extent(node, 0), Row<float>(node, at));
  });
}

void SetRows(const ggml_tensor& node, Workspace& workspace) {
  const ggml_tensor& rows = *node.src[0];
  const ggml_tensor& indices = *node.src[1];
  const auto convert = node.type == GGML_TYPE_Q8_0 ? ToQ8Blocks : ToHalves;
  workspace.team.ParallelForItems(RowCount(rows), Extent(rows, 0), [&](size_t row) {
    const RowIndex at = NthRow(rows, row);
    const size_t index =
        IndexAt(indices, at.i1, {Wrap(at.i2, Extent(indices, 1)), Wrap(at.i3, Extent(indices, 2))});
    CHECK_LT(index, Extent(node, 1)) << "a row to write is outside " << node.name;
    convert(Row<float>(rows, at), Extent(rows, 0), Row(node, {index, at.i2, at.i3}));
  });
}

void Cast(const ggml_tensor& node, Workspace& workspace) {
  workspace.team.ParallelForItems(RowCount(node), Extent(node, 0), [&](size_t row) {
    const RowIndex at = NthRow(node, row);
    ToHalves(Row<float>(*node.src[0], at), Extent(node, 0), Row(node, at));
  });
}

Kernel ChooseRowCopy(const ggml_tensor& node) {
  const ggml_tensor& source = *node.src[0];
  if (node.op == GGML_OP_GET_ROWS)
    return HasReadableRows(source) && HasFloatRows(node) ? GetRows : nullptr;
  if (!HasFloatRows(source) || !HasDenseRows(node)) return nullptr;
  if (node.op == GGML_OP_SET_ROWS)
    return node.type == GGML_TYPE_F16 || node.type == GGML_TYPE_Q8_0 ? SetRows : nullptr;
  return node.type == GGML_TYPE_F16 && ggml_are_same_shape(&source, &node) ? Cast : nullptr;
}

}  // namespace
}  // namespace drover::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace drover::kernels {

HWY_EXPORT(ChooseRowCopy);

Kernel FindRowCopy(const ggml_tensor& node) { return HWY_DYNAMIC_DISPATCH(ChooseRowCopy)(node); }

}  // namespace drover::kernels
#endif
