// Multiplies quantized weights by 8-bit activations.
//
// The dot product of a block is an exact integer, and each output adds its blocks in order. So the
// path for a few columns and the path for many give the same bits.
#include <algorithm>
#include <bit>
#include <vector>

#include "worker/kernels/kernels.h"
#include "worker/kernels/product.h"
#include "worker/kernels/tensor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/quantized_matmul.cc"
#include <hwy/foreach_target.h>

#include "worker/kernels/activations-inl.h"
#include "worker/kernels/formats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drover::kernels::HWY_NAMESPACE {
namespace {

// Up to this many columns, it is faster not to unpack the weights into a panel first.
constexpr size_t kFewColumns = 8;
constexpr size_t kPanelDepth = 256;
constexpr size_t kMaxTileColumns = 4;

template <typename Shape>
using GroupCodes = std::array<Bytes16, Shape::kGroupSize / 16>;

// The codes for call number `step` of Dot::Add() within a group.
template <typename Shape>
HWY_INLINE Ints CodesOfStep(const GroupCodes<Shape>& codes, size_t step) {
  return IntegerDot<Shape::kWide>::Codes(codes[step / 4][step % 4]);
}

// Adds a group's dot product to that of its block.
template <typename Shape>
HWY_INLINE Ints AddGroup(Ints total, Ints sum, Ints scale) {
  using Dot = IntegerDot<Shape::kWide>;
  return Shape::kGroups == 1 ? Dot::Total(sum) : hn::Add(total, Dot::ScaledTotal(sum, scale));
}

// Adds a block's dot product to the outputs.
template <typename Shape>
HWY_INLINE Floats AddBlock(Floats out, Ints total, const typename Shape::Scales& scales,
                           const ActivationBlock<Shape>& column) {
  const Floats column_scale = hn::Set(kF32, column.scale);
  out = hn::MulAdd(hn::ConvertTo(kF32, total), hn::Mul(scales.scale, column_scale), out);
  if constexpr (!Shape::kHasMins) return out;
  Ints mins = hn::Set(kI32, Shape::kGroups == 1 ? column.sums[0] : 0);
  DROVER_UNROLL
  for (size_t pair = 0; pair != Shape::kMinPairs; ++pair) {
    int32_t sums = 0;
    std::memcpy(&sums, &column.sums[2 * pair], sizeof sums);
    mins = hn::Add(mins, MultiplyPairs(scales.min_pairs[pair], hn::Set(kI32, sums)));
  }
  return hn::MulAdd(hn::ConvertTo(kF32, mins), hn::Mul(scales.min_scale, column_scale), out);
}

// A column is one token's activations, and a code is a quantized weight.
//
// The sink for Format::Unpack() with up to kColumns columns. It multiplies the codes while they are
// still in registers.
template <typename Shape, size_t kColumns, size_t kPrefetches>
struct DotSink {
  using Dot = IntegerDot<Shape::kWide>;

  HWY_INLINE void Group(size_t group, const GroupCodes<Shape>& codes, Ints scale = hn::Zero(kI32)) {
    HWY_UNROLL(1)
    for (size_t c = 0; c < (kColumns == 1 ? 1 : count); ++c) {
      const ActivationBlock<Shape>& column = columns[c];
      Ints sum = hn::Set(kI32, column.starts[group]);
      DROVER_UNROLL
      for (size_t step = 0; step < ActivationBlock<Shape>::kSteps; ++step)
        sum = Dot::Add(sum, CodesOfStep<Shape>(codes, step),
                       hn::Set(kI32, column.steps[group][step]));
      totals[c] = AddGroup<Shape>(group == 0 ? hn::Zero(kI32) : totals[c], sum, Dot::Scale(scale));
    }
    prefetcher.Advance<kPrefetches>(kColumns == 1 ? totals[0] : scale);
  }

  const ActivationBlock<Shape>* columns;
  size_t count;
  Prefetcher prefetcher;
  Ints* totals;
};

// One block of kLanes rows.
template <typename Shape>
struct UnpackedBlock {
  // GCC would compile an implicit constructor for the baseline target, which cannot construct Arm's
  // vector types.
  HWY_INLINE UnpackedBlock() {}

  Ints steps[Shape::kGroups][ActivationBlock<Shape>::kSteps];
  Ints group_scales[Shape::kGroups];
  Shape::Scales scales;
};

// The cache lines to prefetch at each of a group's three or more steps: unpacking each half of the
// panel, and multiplying it. Together they cover one group of the next panel. Sixteen weights take
// at most 17 bytes in the formats with blocks of 32, and 14 in the others.
template <typename Shape>
constexpr size_t kPanelPrefetches = DivideUp(
    kPanelWidth * Shape::kGroupSize * (Shape::kGroups == 1 ? 17 : 14) / 16, 3 * kCacheLine);

// The sink for Format::Unpack() with many columns. It stores the codes in a panel.
template <typename Shape>
struct PanelSink {
  HWY_INLINE void Group(size_t group, const GroupCodes<Shape>& codes, Ints scale = hn::Zero(kI32)) {
    DROVER_UNROLL
    for (size_t step = 0; step < ActivationBlock<Shape>::kSteps; ++step)
      block.steps[group][step] = CodesOfStep<Shape>(codes, step);
    prefetcher.Advance<kPanelPrefetches<Shape>>(scale);
    if constexpr (Shape::kGroups > 1)
      block.group_scales[group] = IntegerDot<Shape::kWide>::Scale(scale);
  }

  UnpackedBlock<Shape>& block;
  Prefetcher& prefetcher;
};

template <typename Shape>
struct Panel {
  static constexpr size_t kMaxBlocks = kPanelDepth / Shape::kBlockSize;

  HWY_INLINE Panel() {}

  UnpackedBlock<Shape> blocks[kMaxBlocks][2];
  size_t size;
};

// Adds the products of a panel and kColumns columns to `sums`. Block b of column c is
// columns[b * stride + c].
template <typename Shape, size_t kColumns>
HWY_INLINE void MultiplyTile(const Panel<Shape>& panel, const ActivationBlock<Shape>* columns,
                             size_t stride, Prefetcher& prefetcher, float* HWY_RESTRICT sums) {
  using Dot = IntegerDot<Shape::kWide>;
  // Element i of these arrays is for column i / 2, and for half i % 2 of the panel's rows.
  constexpr size_t kVectors = 2 * kColumns;
  for (size_t b = 0; b < panel.size; ++b, columns += stride) {
    const UnpackedBlock<Shape>* halves = panel.blocks[b];
    Ints totals[kVectors];
    DROVER_UNROLL
    for (Ints& total : totals) total = hn::Zero(kI32);
    HWY_UNROLL(1)
    for (size_t group = 0; group < Shape::kGroups; ++group) {
      Ints dots[kVectors];
      DROVER_UNROLL
      for (size_t i = 0; i < kVectors; ++i) dots[i] = hn::Set(kI32, columns[i / 2].starts[group]);
      DROVER_UNROLL
      for (size_t step = 0; step < ActivationBlock<Shape>::kSteps; ++step) {
        DROVER_UNROLL
        for (size_t i = 0; i < kVectors; ++i) {
          dots[i] = Dot::Add(dots[i], halves[i % 2].steps[group][step],
                             hn::Set(kI32, columns[i / 2].steps[group][step]));
        }
      }
      DROVER_UNROLL
      for (size_t i = 0; i < kVectors; ++i)
        totals[i] = AddGroup<Shape>(totals[i], dots[i], halves[i % 2].group_scales[group]);
      prefetcher.Advance<kPanelPrefetches<Shape>>(totals[0]);
    }
    DROVER_UNROLL
    for (size_t i = 0; i < kVectors; ++i) {
      float* out = sums + i * kLanes;
      hn::Store(
          AddBlock<Shape>(hn::Load(kF32, out), totals[i], halves[i % 2].scales, columns[i / 2]),
          kF32, out);
    }
  }
}

template <typename Shape, size_t kTileColumns = kMaxTileColumns>
HWY_NOINLINE void MultiplyPanel(const Panel<Shape>& panel, const ActivationBlock<Shape>* columns,
                                size_t count, size_t stride, Prefetcher prefetcher, float* sums) {
  for (; count >= kTileColumns; count -= kTileColumns) {
    MultiplyTile<Shape, kTileColumns>(panel, columns, stride, prefetcher, sums);
    columns += kTileColumns;
    sums += kTileColumns * kPanelWidth;
  }
  if constexpr (kTileColumns > 1) {
    if (count > 0)
      MultiplyPanel<Shape, kTileColumns / 2>(panel, columns, count, stride, prefetcher, sums);
  }
}

// kPanelWidth rows of weights.
struct WeightRows {
  const uint8_t* first;
  size_t stride;
  size_t blocks;
};

template <typename Format, size_t kColumns, typename Shape = Format::Shape>
HWY_NOINLINE void MultiplyInPlace(WeightRows rows, const ActivationBlock<Shape>* columns,
                                  size_t count, float* sums) {
  if (kColumns == 1) count = 1;
  // The bytes of one block of kLanes rows, and the prefetches for each of its groups.
  constexpr size_t kSpan = kLanes * Format::kBytes;
  constexpr size_t kPrefetches = DivideUp(kSpan, Shape::kGroups * kCacheLine);
  for (size_t half = 0; half < kPanelWidth; half += kLanes) {
    const uint8_t* first = rows.first + half * rows.stride;
    Floats out[kColumns];
    for (size_t c = 0; c < count; ++c) out[c] = hn::Zero(kF32);
    for (size_t b = 0; b < rows.blocks; ++b) {
      const Prefetcher next_rows{first + (kLanes * rows.stride + kPrefetchMargin) + b * kSpan,
                                 DivideUp(kSpan, Shape::kGroups * kPrefetches)};
      Ints totals[kColumns];
      DotSink<Shape, kColumns, kPrefetches> sink{columns + b * count, count, next_rows, totals};
      const typename Shape::Scales scales =
          Format::Unpack({first + b * Format::kBytes, rows.stride}, sink);
      HWY_UNROLL(1)
      for (size_t c = 0; c < count; ++c)
        out[c] = AddBlock<Shape>(out[c], totals[c], scales, sink.columns[c]);
    }
    for (size_t c = 0; c < count; ++c) hn::Store(out[c], kF32, sums + c * kPanelWidth + half);
  }
}

template <typename Format, typename Shape = Format::Shape>
HWY_NOINLINE void MultiplyByPanels(const WeightRows& rows, const ActivationBlock<Shape>* columns,
                                   size_t count, float* sums) {
  std::fill_n(sums, count * kPanelWidth, 0.0F);
  // The bytes of one block of kPanelWidth rows.
  constexpr size_t kSpan = kPanelWidth * Format::kBytes;
  static_assert(kSpan <= 3 * Shape::kGroups * kPanelPrefetches<Shape> * kCacheLine);
  const size_t tiles = count / kMaxTileColumns + std::popcount(count % kMaxTileColumns);
  const size_t step = DivideUp(kSpan, (2 + tiles) * Shape::kGroups * kPanelPrefetches<Shape>);
  Panel<Shape> panel;
  for (size_t start = 0; start < rows.blocks; start += panel.size) {
    panel.size = std::min(Panel<Shape>::kMaxBlocks, rows.blocks - start);
    Prefetcher next_rows{rows.first + (kPanelWidth * rows.stride + kPrefetchMargin) + start * kSpan,
                         step};
    HWY_UNROLL(1)
    for (size_t i = 0; i < 2 * panel.size; ++i) {
      const size_t offset = i % 2 * kLanes * rows.stride + (start + i / 2) * Format::kBytes;
      PanelSink<Shape> sink{panel.blocks[i / 2][i % 2], next_rows};
      sink.block.scales = Format::Unpack({rows.first + offset, rows.stride}, sink);
    }
    MultiplyPanel<Shape>(panel, columns + start * count, count, count, next_rows, sums);
  }
}

template <typename Shape>
HWY_NOINLINE void QuantizeColumn(const float* values, size_t blocks, int zero,
                                 ActivationBlock<Shape>* column, size_t stride) {
  for (size_t b = 0; b < blocks; ++b)
    column[b * stride].Quantize(values + b * Shape::kBlockSize, zero);
}

template <typename Format>
void MatMul(const ggml_tensor& node, Workspace& workspace) {
  using Shape = Format::Shape;
  Product product(node, workspace);
  const size_t blocks = product.depth() / Shape::kBlockSize;
  auto* activations =
      workspace.activations.Reserve<ActivationBlock<Shape>>(product.column_count() * blocks);
  product.PrepareColumns([&](const Product::Batch& batch, size_t index, const float* values) {
    QuantizeColumn(values, blocks, Format::kZero, activations + batch.first * blocks + index,
                   batch.size);
  });
  product.Multiply(kPanelWidth, [&](const Product::Batch& batch, const uint8_t* first, size_t count,
                                    float* sums) {
    WeightRows rows{first, product.row_stride(), blocks};
    std::vector<uint8_t> padded;
    if (count < kPanelWidth) {
      padded.resize(kPanelWidth * rows.stride);
      std::copy_n(first, (count - 1) * rows.stride + blocks * Format::kBytes, padded.data());
      rows.first = padded.data();
    }
    if (batch.size == 1) {
      MultiplyInPlace<Format, 1>(rows, activations + batch.first * blocks, 1, sums);
    } else if (batch.size <= kFewColumns) {
      MultiplyInPlace<Format, kFewColumns>(rows, activations + batch.first * blocks, batch.size,
                                           sums);
    } else {
      MultiplyByPanels<Format>(rows, activations + batch.first * blocks, batch.size, sums);
    }
  });
}

Kernel ChooseQuantizedMatMul(const ggml_tensor& node) {
  if (!Product::Supports(node)) return nullptr;
  switch (node.src[0]->type) {
    case GGML_TYPE_Q8_0:
      return MatMul<Q8Zero>;
    case GGML_TYPE_Q4_0:
      return MatMul<Q4Zero>;
    case GGML_TYPE_Q4_1:
      return MatMul<Q4One>;
    case GGML_TYPE_Q5_0:
      return MatMul<Q5Zero>;
    case GGML_TYPE_Q5_1:
      return MatMul<Q5One>;
    case GGML_TYPE_MXFP4:
      return MatMul<Mxfp4>;
    case GGML_TYPE_IQ4_NL:
      return MatMul<Iq4Nl>;
    case GGML_TYPE_IQ4_XS:
      return MatMul<Iq4Xs>;
    case GGML_TYPE_Q2_K:
      return MatMul<Q2K>;
    case GGML_TYPE_Q3_K:
      return MatMul<Q3K>;
    case GGML_TYPE_Q4_K:
      return MatMul<Q4K>;
    case GGML_TYPE_Q5_K:
      return MatMul<Q5K>;
    case GGML_TYPE_Q6_K:
      return MatMul<Q6K>;
    default:
      return nullptr;
  }
}

}  // namespace
}  // namespace drover::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace drover::kernels {

HWY_EXPORT(ChooseQuantizedMatMul);

Kernel FindQuantizedMatMul(const ggml_tensor& node) {
  return HWY_DYNAMIC_DISPATCH(ChooseQuantizedMatMul)(node);
}

}  // namespace drover::kernels
#endif
