// Vector types, and the loads that all kernels share.
//
// Like every -inl.h file, this is compiled once for each target, which is what Highway's toggling
// include guard is for.
#if defined(DROVER_KERNELS_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DROVER_KERNELS_VECTORS_INL_H_
#undef DROVER_KERNELS_VECTORS_INL_H_
#else
#define DROVER_KERNELS_VECTORS_INL_H_
#endif

#include <ggml.h>
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <array>
#include <cstring>

// Unrolls a loop of fixed length, so that the arrays it indexes stay in registers.
#define DROVER_UNROLL _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace drover::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kF32;
constexpr hn::ScalableTag<int32_t> kI32;
constexpr hn::ScalableTag<uint32_t> kU32;
constexpr hn::ScalableTag<int16_t> kI16;
constexpr hn::ScalableTag<int8_t> kI8;
constexpr hn::ScalableTag<uint8_t> kU8;
// These have as many lanes as kF32.
constexpr hn::Rebind<hwy::float16_t, decltype(kF32)> kNarrowF16;
constexpr hn::Rebind<uint16_t, decltype(kF32)> kNarrowU16;
constexpr hn::Rebind<int8_t, decltype(kF32)> kNarrowI8;

using Floats = hn::Vec<decltype(kF32)>;
using Ints = hn::Vec<decltype(kI32)>;
using Words = hn::Vec<decltype(kU32)>;
using Shorts = hn::Vec<decltype(kI16)>;

constexpr size_t kLanes = hn::MaxLanes(kF32);
// Matmuls compute two vectors of outputs at a time. The operand that supplies the lanes is first
// copied to a "panel": a buffer that is this wide and fits in the L1 cache.
constexpr size_t kPanelWidth = 2 * kLanes;
constexpr size_t kCacheLine = 64;
// Kernels prefetch the next rows of weights, and this many bytes further, since rows may be short.
constexpr size_t kPrefetchMargin = 4096;

// Prefetches a cache line into L2. The address need not be valid.
HWY_INLINE void PrefetchLine(const uint8_t* base, size_t offset) {
  __builtin_prefetch(base + offset, 0, 2);
}

// Prefetches a range of memory in order, a few lines at a time. A CPU drops prefetches that come in
// a burst, so callers spread the calls evenly over their arithmetic.
struct Prefetcher {
  // `after` is the latest result of the caller's arithmetic. The compiler must compute it before
  // this call, which keeps the prefetches spread out.
  template <size_t kLines>
  HWY_INLINE void Advance(Ints& after) {
#if HWY_ARCH_X86
    asm volatile("" : "+v"(after.raw) : : "memory");
#else
    asm volatile("" : "+w"(after.raw) : : "memory");
#endif
    DROVER_UNROLL
    for (size_t line = 0; line < kLines; ++line, next += step) PrefetchLine(next, 0);
  }

  const uint8_t* next;
  size_t step;  // At most kCacheLine.
};

// Loads 16 bytes from each of kLanes rows. Lane r of vector i gets bytes 4i to 4i + 3 of row r.
HWY_INLINE std::array<Words, 4> LoadTransposed(const uint8_t* first_row, size_t stride) {
  const hn::Full128<uint8_t> block;
  const hn::ScalableTag<uint64_t> pairs;
  std::array<Words, 4> rows;
  DROVER_UNROLL
  for (size_t i = 0; i < 4; ++i) {
    const uint8_t* row = first_row + i * stride;
    auto bytes = hn::ResizeBitCast(kU8, hn::LoadU(block, row));
#if HWY_MAX_BYTES >= 32
    bytes = hn::InsertBlock<1>(bytes, hn::LoadU(block, row + 4 * stride));
#endif
#if HWY_MAX_BYTES >= 64
    bytes = hn::InsertBlock<2>(bytes, hn::LoadU(block, row + 8 * stride));
    bytes = hn::InsertBlock<3>(bytes, hn::LoadU(block, row + 12 * stride));
#endif
    rows[i] = hn::BitCast(kU32, bytes);
  }
  const auto low01 = hn::BitCast(pairs, hn::InterleaveLower(kU32, rows[0], rows[1]));
  const auto low23 = hn::BitCast(pairs, hn::InterleaveLower(kU32, rows[2], rows[3]));
  const auto high01 = hn::BitCast(pairs, hn::InterleaveUpper(kU32, rows[0], rows[1]));
  const auto high23 = hn::BitCast(pairs, hn::InterleaveUpper(kU32, rows[2], rows[3]));
  return {hn::BitCast(kU32, hn::InterleaveLower(pairs, low01, low23)),
          hn::BitCast(kU32, hn::InterleaveUpper(pairs, low01, low23)),
          hn::BitCast(kU32, hn::InterleaveLower(pairs, high01, high23)),
          hn::BitCast(kU32, hn::InterleaveUpper(pairs, high01, high23))};
}

// Converts F16 numbers, given as their bits.
HWY_INLINE Floats FromHalves(hn::Vec<decltype(kNarrowU16)> bits) {
  const Floats values = hn::PromoteTo(kF32, hn::BitCast(kNarrowF16, bits));
#if HWY_ARCH_X86 && HWY_TARGET > HWY_AVX2
  // Without F16C, Highway converts infinities and NaNs to finite numbers of 65536 and up.
  const auto special = hn::Ge(hn::Abs(values), hn::Set(kF32, 65536));
  return hn::Or(values, hn::IfThenElseZero(special, hn::Inf(kF32)));
#else
  return values;
#endif
}

HWY_INLINE Floats LowHalf(Words words) { return FromHalves(hn::TruncateTo(kNarrowU16, words)); }
HWY_INLINE Floats HighHalf(Words words) { return LowHalf(hn::ShiftRight<16>(words)); }

// Converts `count` values of any type to F32.
HWY_INLINE void ToFloats(ggml_type type, const uint8_t* from, size_t count, float* to) {
  const auto convert_16_bits = [&](auto convert) HWY_ATTR {
    const auto* bits = reinterpret_cast<const uint16_t*>(from);
    size_t i = 0;
    for (; i + kLanes <= count; i += kLanes)
      hn::StoreU(convert(hn::LoadU(kNarrowU16, bits + i)), kF32, to + i);
    if (i < count)
      hn::StoreN(convert(hn::LoadN(kNarrowU16, bits + i, count - i)), kF32, to + i, count - i);
  };
  if (type == GGML_TYPE_F16) {
    convert_16_bits([](auto bits) HWY_ATTR { return FromHalves(bits); });
  } else if (type == GGML_TYPE_BF16) {
    convert_16_bits([](auto bits) HWY_ATTR {
      return hn::BitCast(kF32, hn::ShiftLeft<16>(hn::PromoteTo(kU32, bits)));
    });
  } else if (type == GGML_TYPE_F32) {
    std::memmove(to, from, count * sizeof(float));
  } else if (type == GGML_TYPE_Q8_0) {
    for (size_t start = 0; start < count; start += 32, from += 34) {
      const Floats scale =
          FromHalves(hn::Set(kNarrowU16, *reinterpret_cast<const uint16_t*>(from)));
      for (size_t i = 0; i < 32; i += kLanes) {
        const auto codes = hn::LoadU(kNarrowI8, reinterpret_cast<const int8_t*>(from) + 2 + i);
        hn::StoreU(hn::Mul(scale, hn::ConvertTo(kF32, hn::PromoteTo(kI32, codes))), kF32,
                   to + start + i);
      }
    }
  } else {
    ggml_get_type_traits(type)->to_float(from, to, static_cast<int64_t>(count));
  }
}

// Sets out[i] = function(in[i]...) for a row, a vector at a time. `out` may be one of the inputs.
template <typename Function, typename... Inputs>
HWY_INLINE void MapRow(size_t count, float* out, Function function, const Inputs*... in) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    hn::StoreU(function(hn::LoadU(kF32, in + i)...), kF32, out + i);
  if (i < count)
    hn::StoreN(function(hn::LoadN(kF32, in + i, count - i)...), kF32, out + i, count - i);
}

// exp(x) for x <= 0, with a relative error under 3e-7. Returns exactly 0 below -60, so that no
// product with the result is denormal, which would be slow.
HWY_INLINE Floats ExpOfNegative(Floats x) {
  // Adding this rounds to an integer, and leaves that integer in the low bits.
  const Floats rounder = hn::Set(kF32, 0x1.8p23F);
  const Floats rounded = hn::MulAdd(x, hn::Set(kF32, 1.44269504F), rounder);
  const Floats twos = hn::Sub(rounded, rounder);
  // ln 2 in two parts, of which the first multiplies exactly.
  Floats rest = hn::NegMulAdd(twos, hn::Set(kF32, 0.693359375F), x);
  rest = hn::NegMulAdd(twos, hn::Set(kF32, -2.12194440e-4F), rest);
  Floats series = hn::Set(kF32, 1.0F / 720);
  DROVER_UNROLL
  for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
    series = hn::MulAdd(series, rest, hn::Set(kF32, term));
  const Words power =
      hn::Add(hn::ShiftLeft<23>(hn::BitCast(kU32, rounded)), hn::BitCast(kU32, hn::Set(kF32, 1)));
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(kF32, -60)),
                            hn::Mul(series, hn::BitCast(kF32, power)));
}

}  // namespace drover::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
