// Exact dot products of 8-bit integers, in the way that is fastest on each target.
//
// A lane holds four weight codes of one row, and the same four activations go to every lane. Codes
// are narrow (0 to 63) or wide (-128 to 127), and activations are -127 to 127.
#if defined(DROVER_KERNELS_INTEGER_DOT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DROVER_KERNELS_INTEGER_DOT_INL_H_
#undef DROVER_KERNELS_INTEGER_DOT_INL_H_
#else
#define DROVER_KERNELS_INTEGER_DOT_INL_H_
#endif

#include <type_traits>

#include "worker/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drover::kernels::HWY_NAMESPACE {

HWY_INLINE Ints MultiplyPairs(Ints a, Ints b) {
  return hn::WidenMulPairwiseAdd(kI32, hn::BitCast(kI16, a), hn::BitCast(kI16, b));
}

// Defaults for the implementations of IntegerDot below, which override them as needed.
struct DotDefaults {
  // The offset that Codes() adds to each code.
  static constexpr int kCodeOffset = 0;

  // Convert codes to the form that Add() takes, and a scale to the form that ScaledTotal() takes.
  static HWY_INLINE Ints Codes(Words codes) { return hn::BitCast(kI32, codes); }
  static HWY_INLINE Ints Scale(Ints scale) { return scale; }
  // The initial value of a sum, given the corrections for the first two and the last two codes of
  // each lane.
  static HWY_INLINE int32_t Start(int32_t first, int32_t last) { return first + last; }

  static HWY_INLINE Ints Total(Ints sum) { return sum; }
  static HWY_INLINE Ints ScaledTotal(Ints sum, Ints scale) { return hn::Mul(sum, scale); }
};

#if HWY_ARCH_ARM_A64

// Highway uses SDOT only on CPUs that also have BF16, which a Cortex-A76 does not. Without SDOT,
// Highway's dot product takes over three times as many instructions as this one.
struct SignedDot : DotDefaults {
  static HWY_INLINE Ints Add(Ints sum, Ints codes, Ints activations) {
    const int8x16_t a = hn::BitCast(kI8, codes).raw;
    const int8x16_t b = hn::BitCast(kI8, activations).raw;
#if HWY_TARGET == HWY_NEON
    asm(".arch armv8.2-a+crypto+dotprod\n sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(a), "w"(b));
    return sum;
#else
    const int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(b));
    return Ints(vpadalq_s16(sum.raw, vpaddq_s16(low, vmull_high_s8(a, b))));
#endif
  }
};

template <bool kWide>
using IntegerDot = SignedDot;

#elif HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SSE4

// Keeps the compiler from regrouping a chain of additions, which makes it run out of registers.
HWY_INLINE Ints InOrder(Ints sum) {
  asm("" : "+v"(sum.raw));
  return sum;
}

// Accumulates in the two 16-bit halves of each lane, and widens them once for each group of codes.
// Intermediate sums may wrap around, but the formats' groups are short enough that the totals fit.
struct NarrowDot : DotDefaults {
  static HWY_INLINE Ints Scale(Ints scale) {
    return hn::BitCast(kI32, hn::DupEven(hn::BitCast(kI16, scale)));
  }
  static HWY_INLINE int32_t Start(int32_t first, int32_t last) {
    return (first & 0xFFFF) | last << 16;
  }
  static HWY_INLINE Ints Add(Ints sum, Ints codes, Ints activations) {
    const Shorts products =
        hn::SatWidenMulPairwiseAdd(kI16, hn::BitCast(kU8, codes), hn::BitCast(kI8, activations));
    return InOrder(hn::BitCast(kI32, hn::Add(hn::BitCast(kI16, sum), products)));
  }
  static HWY_INLINE Ints Total(Ints sum) { return MultiplyPairs(sum, hn::Set(kI32, 0x10001)); }
  static HWY_INLINE Ints ScaledTotal(Ints sum, Ints scale) { return MultiplyPairs(sum, scale); }
};

// PMADDUBSW needs one unsigned operand, and would saturate if wide codes were offset to make them
// unsigned. So each code's sign is moved to its activation instead.
struct WideDot : DotDefaults {
  static HWY_INLINE Ints Add(Ints sum, Ints codes, Ints activations) {
    const auto bytes = hn::BitCast(kI8, codes);
    const Shorts products = hn::SatWidenMulPairwiseAdd(
        kI16, hn::BitCast(kU8, hn::Abs(bytes)),
        hn::IfNegativeThenNegOrUndefIfZero(bytes, hn::BitCast(kI8, activations)));
    return InOrder(hn::Add(sum, NarrowDot::Total(hn::BitCast(kI32, products))));
  }
};

template <bool kWide>
using IntegerDot = std::conditional_t<kWide, WideDot, NarrowDot>;

#else

// With VNNI, Add() is one instruction, which needs unsigned codes. On SSE2, Highway emulates it.
template <bool kWide>
struct IntegerDot : DotDefaults {
  static constexpr int kCodeOffset = kWide ? 128 : 0;

  static HWY_INLINE Ints Codes(Words codes) {
    return hn::BitCast(kI32, kWide ? hn::Xor(codes, hn::Set(kU32, 0x80808080)) : codes);
  }
  static HWY_INLINE Ints Add(Ints sum, Ints codes, Ints activations) {
    return hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(kU8, codes), hn::BitCast(kI8, activations),
                                      sum);
  }
};

#endif

}  // namespace drover::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
