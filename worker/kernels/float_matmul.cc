// Multiplies weights of any type by F32 activations, converting a panel of weights at a time.
#include <algorithm>

#include "worker/kernels/kernels.h"
#include "worker/kernels/product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/float_matmul.cc"
#include <hwy/foreach_target.h>

#include "worker/kernels/float_panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drover::kernels::HWY_NAMESPACE {
namespace {

// A panel holds whole blocks of the weights' type.
constexpr size_t kUsualPanelDepth = 128;
constexpr size_t kMaxPanelDepth = 256;

size_t PanelDepth(ggml_type type) { return RoundUp(kUsualPanelDepth, ggml_blck_size(type)); }

// `columns` is interleaved: the first `step` values of each of the `count` columns, then the next
// `step` values of each, and so on.
void MultiplyRows(const TypedRows& rows, const float* columns, size_t count, size_t step,
                  float* sums) {
  HWY_ALIGN float staging[StagingSize(kMaxPanelDepth)];
  HWY_ALIGN float panel[PanelSize(kMaxPanelDepth)];
  const size_t step_bytes = ggml_row_size(rows.type, static_cast<int64_t>(step));
  TypedRows part = rows;
  for (size_t start = 0; start < rows.length; start += step, part.first += step_bytes) {
    part.length = std::min(step, rows.length - start);
    FillPanel(part, kPanelWidth * rows.stride, staging, panel);
    MultiplyByPanel({columns + start * count, step}, count, {panel, kPanelWidth}, part.length,
                    /*add=*/start > 0, {sums, kPanelWidth});
  }
}

// A fast path for one column and a full panel of F16 or BF16 weights. Multiplies the weights in
// registers, without storing a panel.
template <bool kBf16>
void MultiplyColumn(const TypedRows& rows, const float* column, float* sums) {
  std::array<Floats, 2> out = {hn::Zero(kF32), hn::Zero(kF32)};
  for (size_t i = 0; i < rows.length; i += 8) {
    DROVER_UNROLL
    for (size_t half = 0; half < 2; ++half) {
      DROVER_UNROLL
      for (size_t line = 0; line < 16 * kLanes; line += kCacheLine)
        PrefetchLine(rows.first, kPrefetchMargin + kPanelWidth * (rows.stride + 2 * i) +
                                     16 * kLanes * half + line);
      const std::array<Words, 4> pairs =
          LoadTransposed(rows.first + half * kLanes * rows.stride + 2 * i, rows.stride);
      DROVER_UNROLL
      for (size_t j = 0; j < 4; ++j) {
        const Floats even =
            kBf16 ? hn::BitCast(kF32, hn::ShiftLeft<16>(pairs[j])) : LowHalf(pairs[j]);
        const Floats odd = kBf16 ? hn::BitCast(kF32, hn::And(pairs[j], hn::Set(kU32, 0xFFFF0000)))
                                 : HighHalf(pairs[j]);
        out[half] = hn::MulAdd(hn::Set(kF32, column[i + 2 * j]), even, out[half]);
        out[half] = hn::MulAdd(hn::Set(kF32, column[i + 2 * j + 1]), odd, out[half]);
      }
    }
  }
  hn::Store(out[0], kF32, sums);
  hn::Store(out[1], kF32, sums + kLanes);
}

void MatMul(const ggml_tensor& node, Workspace& workspace) {
  Product product(node, workspace);
  const ggml_type type = node.src[0]->type;
  const size_t depth = product.depth();
  const size_t step = PanelDepth(type);
  const size_t padded = RoundUp(depth, step);
  auto* activations = workspace.activations.Reserve<float>(product.column_count() * padded);
  product.PrepareColumns([&](const Product::Batch& batch, size_t index, const float* values) {
    float* column = activations + batch.first * padded + index * step;
    for (size_t start = 0; start < depth; start += step)
      std::copy_n(values + start, std::min(step, depth - start), column + start * batch.size);
  });
  product.Multiply(kPanelWidth, [&](const Product::Batch& batch, const uint8_t* rows, size_t count,
                                    float* sums) {
    const TypedRows weights{type, rows, product.row_stride(), count, depth};
    const float* columns = activations + batch.first * padded;
    const bool fused = batch.size == 1 && count == kPanelWidth && depth % 8 == 0;
    if (fused && type == GGML_TYPE_F16) return MultiplyColumn<false>(weights, columns, sums);
    if (fused && type == GGML_TYPE_BF16) return MultiplyColumn<true>(weights, columns, sums);
    MultiplyRows(weights, columns, batch.size, step, sums);
  });
}

Kernel ChooseFloatMatMul(const ggml_tensor& node) {
  const bool supported = Product::Supports(node) && node.src[0]->ne[0] > 0 &&
                         PanelDepth(node.src[0]->type) <= kMaxPanelDepth;
  return supported ? MatMul : nullptr;
}

}  // namespace
}  // namespace drover::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace drover::kernels {

HWY_EXPORT(ChooseFloatMatMul);

Kernel FindFloatMatMul(const ggml_tensor& node) {
  return HWY_DYNAMIC_DISPATCH(ChooseFloatMatMul)(node);
}

}  // namespace drover::kernels
#endif
