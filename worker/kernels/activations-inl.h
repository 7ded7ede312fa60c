// Quantizes activations to 8 bits, in blocks that match those of the weights.
#if defined(DROVER_KERNELS_ACTIVATIONS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DROVER_KERNELS_ACTIVATIONS_INL_H_
#undef DROVER_KERNELS_ACTIVATIONS_INL_H_
#else
#define DROVER_KERNELS_ACTIVATIONS_INL_H_
#endif

#include <bit>

#include "worker/kernels/integer_dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drover::kernels::HWY_NAMESPACE {

// Quantizes a block of values, whose size is a multiple of kLanes. Returns its scale.
HWY_INLINE float QuantizeToBytes(const float* values, size_t count, int8_t* codes) {
  // Compare the magnitudes as integers, so that a NaN is the maximum and reaches the output.
  Ints magnitudes = hn::Zero(kI32);
  for (size_t i = 0; i < count; i += kLanes)
    magnitudes = hn::Max(magnitudes, hn::BitCast(kI32, hn::Abs(hn::LoadU(kF32, values + i))));
  const auto largest = std::bit_cast<float>(hn::ReduceMax(kI32, magnitudes));
  const Floats factor = hn::Set(kF32, largest > 1e-30F ? 127 / largest : 0);
  for (size_t i = 0; i < count; i += kLanes) {
    const Ints rounded = hn::NearestInt(hn::Mul(hn::LoadU(kF32, values + i), factor));
    hn::StoreU(hn::DemoteTo(kNarrowI8, rounded), kNarrowI8, codes + i);
  }
  return largest / 127;
}

template <typename Shape>
struct ActivationBlock {
  using Dot = IntegerDot<Shape::kWide>;
  // The calls of Dot::Add() for a group.
  static constexpr size_t kSteps = Shape::kGroupSize / 4;

  // Quantizes Shape::kBlockSize values. `zero` is the zero point of the weights' format.
  HWY_INLINE void Quantize(const float* values, int zero) {
    std::array<int8_t, Shape::kBlockSize> codes;
    scale = QuantizeToBytes(values, Shape::kBlockSize, codes.data());
    for (size_t group = 0; group < Shape::kGroups; ++group)
      SetGroup(group, &codes[group * Shape::kGroupSize], zero + Dot::kCodeOffset);
  }

  HWY_INLINE void SetGroup(size_t group, const int8_t* codes, int zero) {
    const hn::Full128<int8_t> bytes;
    const hn::Full128<int16_t> shorts;
    const hn::Full128<int32_t> ints;
    auto pair_sums = hn::Zero(shorts);
    for (size_t run = 0; run < Shape::kGroupSize / 16; ++run) {
      const auto pairs = hn::BitCast(shorts, hn::LoadU(bytes, codes + 16 * run));
      const auto even = hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs));
      const auto odd = hn::ShiftRight<8>(pairs);
      hn::StoreU(hn::BitCast(ints, pairs), ints, &steps[group][4 * run]);
      pair_sums = hn::Add(pair_sums, hn::Add(even, odd));
    }
    pair_sums = hn::Add(pair_sums, hn::ShiftRightLanes<4>(shorts, pair_sums));
    pair_sums = hn::Add(pair_sums, hn::ShiftRightLanes<2>(shorts, pair_sums));
    const int32_t both = hn::GetLane(hn::BitCast(ints, pair_sums));
    const int32_t first = static_cast<int16_t>(both);
    const int32_t last = both >> 16;
    starts[group] = Dot::Start(-zero * first, -zero * last);
    sums[group] = static_cast<int16_t>(first + last);
  }

  // The quantized values, packed in fours. Each call of Dot::Add() broadcasts one element.
  int32_t steps[Shape::kGroups][kSteps];
  // The initial value of each group's dot product, which cancels the zero point of the weights.
  int32_t starts[Shape::kGroups];
  // The sum of each group's quantized values, to be multiplied by the weights' mins.
  int16_t sums[Shape::kGroups];
  float scale;
};

}  // namespace drover::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
