// F32 matrix multiplication, for attention and for weights that have no integer kernel.
//
// Each output has its own vector lane and adds its terms in order. So the result does not depend on
// the shape of the matmul, or on terms that are zero.
#if defined(DROVER_KERNELS_FLOAT_PANEL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DROVER_KERNELS_FLOAT_PANEL_INL_H_
#undef DROVER_KERNELS_FLOAT_PANEL_INL_H_
#else
#define DROVER_KERNELS_FLOAT_PANEL_INL_H_
#endif

#include <algorithm>

#include "worker/kernels/tensor.h"
#include "worker/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drover::kernels::HWY_NAMESPACE {

// A view of rows of any ggml type, or of the same slice of each row.
struct TypedRows {
  ggml_type type;
  const uint8_t* first;
  size_t stride;  // In bytes.
  size_t count;
  size_t length;  // In values.
};

template <typename T>
struct Matrix {
  T* Row(size_t row) const { return first + row * stride; }
  Matrix From(size_t row, size_t column) const { return {Row(row) + column, stride}; }

  T* first;
  size_t stride;  // In values.
};

// The sizes in floats of FillPanel()'s `panel` and `staging`, for rows of `length` values.
constexpr size_t PanelSize(size_t length) { return RoundUp(length, kLanes) * kPanelWidth; }
constexpr size_t StagingSize(size_t length) { return RoundUp(length, kLanes) * kLanes; }

// FillPanel() for a full panel of F16 rows, whose length is a multiple of 8.
inline void FillPanelFromHalves(const TypedRows& rows, size_t ahead, float* HWY_RESTRICT panel) {
  for (size_t half = 0; half < kPanelWidth; half += kLanes) {
    const uint8_t* first = rows.first + half * rows.stride;
    for (size_t step = 0; step < rows.length / 8; ++step) {
      // Every four steps read one cache line of each row, and prefetch one for each row.
      DROVER_UNROLL
      for (size_t r = 0; r < kLanes; r += 4)
        PrefetchLine(first, ahead + (r + step % 4) * rows.stride + step / 4 * kCacheLine);
      const std::array<Words, 4> pairs = LoadTransposed(first + 16 * step, rows.stride);
      DROVER_UNROLL
      for (size_t j = 0; j < 4; ++j) {
        float* to = panel + (8 * step + 2 * j) * kPanelWidth + half;
        hn::Store(LowHalf(pairs[j]), kF32, to);
        hn::Store(HighHalf(pairs[j]), kF32, to + kPanelWidth);
      }
    }
  }
}

// FillPanel() for a full panel of Q8_0 rows, whose blocks are an F16 scale and 32 codes.
inline void FillPanelFromQ8(const TypedRows& rows, size_t ahead, float* HWY_RESTRICT panel) {
  for (size_t half = 0; half < kPanelWidth; half += kLanes) {
    const uint8_t* block = rows.first + half * rows.stride;
    float* to = panel + half;
    for (size_t start = 0; start < rows.length; start += 32, block += 34) {
      const Floats scales = LowHalf(LoadTransposed(block, rows.stride)[0]);
      for (size_t part = 0; part < 2; ++part) {
        DROVER_UNROLL
        for (size_t r = 0; r < kLanes; r += 2)
          PrefetchLine(block, ahead + (r + part) * rows.stride);
        const std::array<Words, 4> fours = LoadTransposed(block + 2 + 16 * part, rows.stride);
        DROVER_UNROLL
        for (int i = 0; i < 16; ++i, to += kPanelWidth) {
          const Words on_top = hn::ShiftLeftSame(fours[i / 4], 24 - 8 * (i % 4));
          const Ints codes = hn::ShiftRight<24>(hn::BitCast(kI32, on_top));
          hn::Store(hn::Mul(scales, hn::ConvertTo(kF32, codes)), kF32, to);
        }
      }
    }
  }
}

// Sets panel[i * kPanelWidth + r] to value i of row r, for up to kPanelWidth rows, and to zero for
// rows that are missing. It prefetches what lies `ahead` bytes further on in each row.
inline void FillPanel(const TypedRows& rows, size_t ahead, float* HWY_RESTRICT staging,
                      float* HWY_RESTRICT panel) {
  if (rows.type == GGML_TYPE_F16 && rows.count == kPanelWidth && rows.length % 8 == 0)
    return FillPanelFromHalves(rows, ahead, panel);
  if (rows.type == GGML_TYPE_Q8_0 && rows.count == kPanelWidth)
    return FillPanelFromQ8(rows, ahead, panel);
  const size_t stride = RoundUp(rows.length, kLanes);
  const size_t bytes = ggml_row_size(rows.type, static_cast<int64_t>(rows.length));
  for (size_t half = 0; half < kPanelWidth; half += kLanes) {
    for (size_t r = 0; r < kLanes; ++r) {
      if (half + r >= rows.count) {
        std::fill_n(staging + r * stride, stride, 0.0F);
        continue;
      }
      const uint8_t* row = rows.first + (half + r) * rows.stride;
      for (size_t i = 0; i < bytes; i += kCacheLine) PrefetchLine(row, ahead + i);
      ToFloats(rows.type, row, rows.length, staging + r * stride);
    }
    for (size_t i = 0; i < rows.length; i += 4) {
      const std::array<Words, 4> columns =
          LoadTransposed(reinterpret_cast<const uint8_t*>(staging + i), stride * sizeof(float));
      DROVER_UNROLL
      for (size_t j = 0; j < 4; ++j)
        hn::Store(hn::BitCast(kF32, columns[j]), kF32, panel + (i + j) * kPanelWidth + half);
    }
  }
}

// A panel is either F32 that has just been converted, or F16 that is read in place.
HWY_INLINE Floats LoadPanel(const float* values) { return hn::LoadU(kF32, values); }
HWY_INLINE Floats LoadPanel(const uint16_t* bits) {
  return FromHalves(hn::LoadU(kNarrowU16, bits));
}

template <size_t kRows, typename T>
HWY_INLINE void MultiplyTile(Matrix<const float> left, Matrix<const T> panel, size_t depth,
                             bool add, Matrix<float> out) {
  Floats sums[kRows][2];
  DROVER_UNROLL
  for (size_t r = 0; r < kRows; ++r) {
    sums[r][0] = add ? hn::LoadU(kF32, out.Row(r)) : hn::Zero(kF32);
    sums[r][1] = add ? hn::LoadU(kF32, out.Row(r) + kLanes) : hn::Zero(kF32);
  }
  HWY_UNROLL(2)
  for (size_t i = 0; i < depth; ++i) {
    if constexpr (sizeof(T) == 2)
      PrefetchLine(reinterpret_cast<const uint8_t*>(panel.Row(i + depth)), 0);
    const Floats low = LoadPanel(panel.Row(i));
    const Floats high = LoadPanel(panel.Row(i) + kLanes);
    DROVER_UNROLL
    for (size_t r = 0; r < kRows; ++r) {
      const Floats factor = hn::Set(kF32, left.Row(r)[i]);
      sums[r][0] = hn::MulAdd(factor, low, sums[r][0]);
      sums[r][1] = hn::MulAdd(factor, high, sums[r][1]);
    }
  }
  DROVER_UNROLL
  for (size_t r = 0; r < kRows; ++r) {
    hn::StoreU(sums[r][0], kF32, out.Row(r));
    hn::StoreU(sums[r][1], kF32, out.Row(r) + kLanes);
  }
}

// Multiplies `left` (rows by depth) by `panel` (depth by kPanelWidth). Adds the product to `out`,
// or replaces `out` with it.
template <typename T = float, size_t kTileRows = 6>
inline void MultiplyByPanel(Matrix<const float> left, size_t rows, Matrix<const T> panel,
                            size_t depth, bool add, Matrix<float> out) {
  size_t r = 0;
  for (; r + kTileRows <= rows; r += kTileRows)
    MultiplyTile<kTileRows>(left.From(r, 0), panel, depth, add, out.From(r, 0));
  if constexpr (kTileRows > 1) {
    if (r < rows)
      MultiplyByPanel<T, kTileRows - 1>(left.From(r, 0), rows - r, panel, depth, add,
                                        out.From(r, 0));
  }
}

}  // namespace drover::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
