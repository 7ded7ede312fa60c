// Reads ggml's quantized formats in their file layout, with one weight row in each vector lane.
//
// Every format is a case of one scheme. A row is cut into blocks, and a block into groups:
//
//   weight = scale * group_scale * (code - kZero) + min_scale * group_min
//
// A format's Unpack() reads one block of kLanes rows. It passes each group's codes and scale to
// `sink`, group 0 first, and returns the block's other scales and mins.
#if defined(DROVER_KERNELS_FORMATS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DROVER_KERNELS_FORMATS_INL_H_
#undef DROVER_KERNELS_FORMATS_INL_H_
#else
#define DROVER_KERNELS_FORMATS_INL_H_
#endif

#include <algorithm>

#include "worker/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drover::kernels::HWY_NAMESPACE {

// The properties of a format that the matmul needs. A block with one group has no group scale, and
// its group min is 1.
template <size_t kBlock, size_t kGroup, bool kWideCodes, bool kMins>
struct BlockShape {
  static constexpr size_t kBlockSize = kBlock;
  static constexpr size_t kGroupSize = kGroup;
  static constexpr size_t kGroups = kBlock / kGroup;
  static constexpr bool kWide = kWideCodes;
  static constexpr bool kHasMins = kMins;

  static constexpr size_t kMinPairs = kMins ? kGroups / 2 : 0;

  struct Scales {
    HWY_INLINE Scales() {}
    HWY_INLINE explicit Scales(Floats of_codes, Floats of_mins = hn::Zero(kF32))
        : scale(of_codes), min_scale(of_mins) {}

    Floats scale;
    Floats min_scale;
    // Two 16-bit group mins in each lane.
    Ints min_pairs[std::max<size_t>(kMinPairs, 1)];
  };
};

// Sixteen bytes of each row.
using Bytes16 = std::array<Words, 4>;

// One block of kLanes rows.
struct BlockRows {
  HWY_INLINE Bytes16 Load(size_t offset) const { return LoadTransposed(first + offset, stride); }

  const uint8_t* first;
  size_t stride;
};

// The `count` bits of each byte that start at bit `from`, moved to start at bit `to`.
HWY_INLINE Words Bits(Words bytes, int from, int count, int to = 0) {
  const Words moved =
      from >= to ? hn::ShiftRightSame(bytes, from - to) : hn::ShiftLeftSame(bytes, to - from);
  return hn::And(moved, hn::Set(kU32, (((1U << count) - 1) << to) * 0x01010101U));
}

HWY_INLINE Bytes16 Bits(const Bytes16& bytes, int from, int count, int to = 0) {
  return {Bits(bytes[0], from, count, to), Bits(bytes[1], from, count, to),
          Bits(bytes[2], from, count, to), Bits(bytes[3], from, count, to)};
}

HWY_INLINE Bytes16 Merge(const Bytes16& a, const Bytes16& b) {
  return {hn::Or(a[0], b[0]), hn::Or(a[1], b[1]), hn::Or(a[2], b[2]), hn::Or(a[3], b[3])};
}

HWY_INLINE Bytes16 LookUp(const std::array<int8_t, 16>& table, Bytes16 indices) {
  const auto values = hn::LoadDup128(kI8, table.data());
  DROVER_UNROLL
  for (Words& word : indices)
    word = hn::BitCast(kU32, hn::TableLookupBytes(values, hn::BitCast(kI8, word)));
  return indices;
}

// The `count` bits of each lane that start at bit `from`.
HWY_INLINE Ints Field(Words words, int from, int count) {
  return hn::BitCast(kI32,
                     hn::And(hn::ShiftRightSame(words, from), hn::Set(kU32, (1U << count) - 1)));
}

HWY_INLINE Ints SignedByte(Words words, int index) {
  return hn::ShiftRight<24>(hn::BitCast(kI32, hn::ShiftLeftSame(words, 24 - 8 * index)));
}

HWY_INLINE Ints Pair(Ints low, Ints high) { return hn::Or(low, hn::ShiftLeft<16>(high)); }

// Bit `first` + i of each lane's word, as bit 4 of byte i.
HWY_INLINE Bytes16 FifthBits(Words bits, int first) {
  Bytes16 bytes;
  DROVER_UNROLL
  for (int i = 0; i < 4; ++i) {
    // The multiplication makes copies of the four bits, 7 bits apart, which puts bit i at bit 4 of
    // byte i.
    const Ints copies = hn::Mul(Field(bits, first + 4 * i, 4), hn::Set(kI32, 0x02040810));
    bytes[i] = Bits(hn::BitCast(kU32, copies), 4, 1, 4);
  }
  return bytes;
}

// Formats with blocks of 32. Where a byte has two codes, its low nibble belongs to the first half
// of the block, and its high nibble to the second.

// F16 scale, 32 codes.
struct Q8Zero {
  using Shape = BlockShape<32, 32, true, false>;
  static constexpr size_t kBytes = 34;
  static constexpr int kZero = 0;

  static HWY_INLINE Shape::Scales Unpack(const BlockRows& rows, auto& sink) {
    sink.Group(0, {rows.Load(2), rows.Load(18)});
    return Shape::Scales(LowHalf(rows.Load(0)[0]));
  }
};

// F16 scale, an F16 min if kMin, 32 fifth bits if kFifthBit, 32 nibbles.
template <bool kFifthBit, bool kMin>
struct NibbleFormat {
  using Shape = BlockShape<32, 32, false, kMin>;
  static constexpr size_t kHeader = 2 + (kMin ? 2 : 0) + (kFifthBit ? 4 : 0);
  static constexpr size_t kBytes = kHeader + 16;
  static constexpr int kZero = kFifthBit ? 16 : 8;

  static HWY_INLINE Shape::Scales Unpack(const BlockRows& rows, auto& sink) {
    const Bytes16 header = rows.Load(0);
    const Bytes16 nibbles = rows.Load(kHeader);
    Bytes16 first = Bits(nibbles, 0, 4);
    Bytes16 second = Bits(nibbles, 4, 4);
    if constexpr (kFifthBit) {
      first = Merge(first, kMin ? FifthBits(header[1], 0) : FifthBits(header[0], 16));
      second = Merge(second, FifthBits(header[1], kMin ? 16 : 0));
    }
    sink.Group(0, {first, second});
    const Floats scale = LowHalf(header[0]);
    if constexpr (!kMin) return typename Shape::Scales(scale);
    // These codes have no zero point. Subtracting kZero keeps the 16-bit sums in range, and the min
    // is raised to compensate.
    return
        typename Shape::Scales(scale, hn::MulAdd(scale, hn::Set(kF32, kZero), HighHalf(header[0])));
  }
};
using Q4Zero = NibbleFormat<false, false>;
using Q4One = NibbleFormat<false, true>;
using Q5Zero = NibbleFormat<true, false>;
using Q5One = NibbleFormat<true, true>;

// An 8-bit exponent, 32 E2M1 numbers.
struct Mxfp4 {
  using Shape = BlockShape<32, 32, false, false>;
  static constexpr size_t kBytes = 17;
  static constexpr int kZero = 12;
  // Twice each number, plus kZero.
  static constexpr std::array<int8_t, 16> kCodes = {12, 13, 14, 15, 16, 18, 20, 24,
                                                    12, 11, 10, 9,  8,  6,  4,  0};

  static HWY_INLINE Shape::Scales Unpack(const BlockRows& rows, auto& sink) {
    const Bytes16 nibbles = rows.Load(1);
    sink.Group(0, {LookUp(kCodes, Bits(nibbles, 0, 4)), LookUp(kCodes, Bits(nibbles, 4, 4))});
    // 2 to the power of (exponent - 128), of which the two smallest are denormal.
    const Ints exponent = Field(rows.Load(0)[0], 0, 8);
    const Ints one = hn::Set(kI32, 1);
    return Shape::Scales(hn::BitCast(
        kF32, hn::IfThenElse(hn::Gt(exponent, one), hn::ShiftLeft<23>(hn::Sub(exponent, one)),
                             hn::ShiftLeft<21>(hn::Add(exponent, one)))));
  }
};

constexpr std::array<int8_t, 16> kIq4Codes = {-127, -104, -83, -65, -49, -35, -22, -10,
                                              1,    13,   25,  38,  53,  69,  89,  113};

HWY_INLINE std::array<Bytes16, 2> Iq4Codes(const Bytes16& nibbles) {
  return {LookUp(kIq4Codes, Bits(nibbles, 0, 4)), LookUp(kIq4Codes, Bits(nibbles, 4, 4))};
}

// F16 scale, 32 nibbles that index kIq4Codes.
struct Iq4Nl {
  using Shape = BlockShape<32, 32, true, false>;
  static constexpr size_t kBytes = 18;
  static constexpr int kZero = 0;

  static HWY_INLINE Shape::Scales Unpack(const BlockRows& rows, auto& sink) {
    sink.Group(0, Iq4Codes(rows.Load(2)));
    return Shape::Scales(LowHalf(rows.Load(0)[0]));
  }
};

// Formats with blocks of 256.

// F16 scale, the high 2 and the low 4 bits of 8 group scales, 8 groups as in IQ4_NL.
struct Iq4Xs {
  using Shape = BlockShape<256, 32, true, false>;
  static constexpr size_t kBytes = 136;
  static constexpr int kZero = 0;

  static HWY_INLINE Shape::Scales Unpack(const BlockRows& rows, auto& sink) {
    const Bytes16 header = rows.Load(0);
    for (int group = 0; group < 8; ++group) {
      const Ints scale = hn::Or(Field(header[1], 4 * group, 4),
                                hn::ShiftLeft<4>(Field(header[0], 16 + 2 * group, 2)));
      sink.Group(group, Iq4Codes(rows.Load(8 + 16 * group)), hn::Sub(scale, hn::Set(kI32, 32)));
    }
    return Shape::Scales(LowHalf(header[0]));
  }
};

// The first 16 bytes of Q4_K and Q5_K: F16 scale, F16 scale of the mins, and 6-bit scales and mins
// for 8 runs of 32 codes.
struct KHeader {
  HWY_INLINE explicit KHeader(const Bytes16& bytes)
      : halves(bytes[0]),
        scales{Bits(bytes[1], 0, 6), hn::Or(Bits(bytes[3], 0, 4), Bits(bytes[1], 6, 2, 4))},
        mins{Bits(bytes[2], 0, 6), hn::Or(Bits(bytes[3], 4, 4), Bits(bytes[2], 6, 2, 4))} {}

  HWY_INLINE Ints Scale(int run) const { return Field(scales[run / 4], 8 * (run % 4), 8); }
  HWY_INLINE Ints Min(int run) const { return Field(mins[run / 4], 8 * (run % 4), 8); }

  Words halves;
  std::array<Words, 2> scales;
  std::array<Words, 2> mins;
};

// KHeader, then 4 times 32 bytes with one run in their low nibbles and the next in their high ones.
struct Q4K {
  using Shape = BlockShape<256, 32, false, true>;
  static constexpr size_t kBytes = 144;
  static constexpr int kZero = 0;

  static HWY_INLINE Shape::Scales Unpack(const BlockRows& rows, auto& sink) {
    const KHeader header(rows.Load(0));
    Shape::Scales scales{LowHalf(header.halves), hn::Neg(HighHalf(header.halves))};
    DROVER_UNROLL
    for (int run = 0; run < 8; run += 2) {
      const Bytes16 first = rows.Load(16 + 16 * run);
      const Bytes16 second = rows.Load(32 + 16 * run);
      sink.Group(run, {Bits(first, 0, 4), Bits(second, 0, 4)}, header.Scale(run));
      sink.Group(run + 1, {Bits(first, 4, 4), Bits(second, 4, 4)}, header.Scale(run + 1));
      scales.min_pairs[run / 2] = Pair(header.Min(run), header.Min(run + 1));
    }
    return scales;
  }
};

// As Q4_K, with 32 bytes of fifth bits before the nibbles: bit r of each is for run r. A run is two
// groups here, since 32 such codes could overflow a 16-bit sum.
struct Q5K {
  using Shape = BlockShape<256, 16, false, true>;
  static constexpr size_t kBytes = 176;
  static constexpr int kZero = 0;

  static HWY_INLINE Shape::Scales Unpack(const BlockRows& rows, auto& sink) {
    const KHeader header(rows.Load(0));
    for (int half = 0; half < 2; ++half) {
      const Bytes16 fifth = rows.Load(16 + 16 * half);
      DROVER_UNROLL
      for (int pair = 0; pair < 4; ++pair) {
        const Bytes16 nibbles = rows.Load(48 + 32 * pair + 16 * half);
        DROVER_UNROLL
        for (int run = 2 * pair; run < 2 * pair + 2; ++run) {
          sink.Group(2 * run + half,
                     {Merge(Bits(nibbles, 4 * (run % 2), 4), Bits(fifth, run, 1, 4))},
                     header.Scale(run));
        }
      }
    }
    Shape::Scales scales{LowHalf(header.halves), hn::Neg(HighHalf(header.halves))};
    DROVER_UNROLL
    for (int run = 0; run < 8; ++run)
      scales.min_pairs[run] = Pair(header.Min(run), header.Min(run));
    return scales;
  }
};

// In Q6_K, Q3_K and Q2_K, 32 bytes hold two bits for each of 128 codes: bits 2r and 2r + 1 are for
// run r of 32 codes. So 16 of those bytes, a "quarter" of the block, serve four groups.
constexpr int GroupOfQuarter(int quarter, int run) {
  return 8 * (quarter / 2) + 2 * run + quarter % 2;
}

// 256 low nibbles, 256 times two high bits, 16 signed group scales, F16 scale.
struct Q6K {
  using Shape = BlockShape<256, 16, false, false>;
  static constexpr size_t kBytes = 210;
  static constexpr int kZero = 32;

  static HWY_INLINE Shape::Scales Unpack(const BlockRows& rows, auto& sink) {
    const Bytes16 scales = rows.Load(192);
    DROVER_UNROLL
    for (int quarter = 0; quarter < 4; ++quarter) {
      const Bytes16 high = rows.Load(128 + 16 * quarter);
      DROVER_UNROLL
      for (int odd = 0; odd < 2; ++odd) {
        const Bytes16 low = rows.Load(64 * (quarter / 2) + 32 * odd + 16 * (quarter % 2));
        DROVER_UNROLL
        for (int run = odd; run < 4; run += 2) {
          const int group = GroupOfQuarter(quarter, run);
          sink.Group(group, {Merge(Bits(low, 4 * (run / 2), 4), Bits(high, 2 * run, 2, 4))},
                     SignedByte(scales[group / 4], group % 4));
        }
      }
    }
    return Shape::Scales(HighHalf(rows.Load(194)[3]));
  }
};

// 32 bytes of third bits as in Q5_K, 256 times two low bits, 16 6-bit group scales, F16 scale.
struct Q3K {
  using Shape = BlockShape<256, 16, false, false>;
  static constexpr size_t kBytes = 110;
  static constexpr int kZero = 4;

  static HWY_INLINE Shape::Scales Unpack(const BlockRows& rows, auto& sink) {
    const Bytes16 packed = rows.Load(92);
    const std::array<Bytes16, 2> third = {rows.Load(0), rows.Load(16)};
    DROVER_UNROLL
    for (int quarter = 0; quarter < 4; ++quarter) {
      const Bytes16 low = rows.Load(32 + 16 * quarter);
      DROVER_UNROLL
      for (int run = 0; run < 4; ++run) {
        const int group = GroupOfQuarter(quarter, run);
        const int word = group / 4;
        const Words scales =
            hn::Or(Bits(packed[1 + word % 2], 4 * (word / 2), 4), Bits(packed[3], 2 * word, 2, 4));
        sink.Group(group, {Merge(Bits(low, 2 * run, 2), Bits(third[quarter % 2], group / 2, 1, 2))},
                   hn::Sub(Field(scales, 8 * (group % 4), 8), hn::Set(kI32, 32)));
      }
    }
    return Shape::Scales(HighHalf(rows.Load(94)[3]));
  }
};

// A 4-bit scale and min for 16 groups, 256 times two bits, F16 scale, F16 scale of the mins.
struct Q2K {
  using Shape = BlockShape<256, 16, false, true>;
  static constexpr size_t kBytes = 84;
  static constexpr int kZero = 0;

  static HWY_INLINE Shape::Scales Unpack(const BlockRows& rows, auto& sink) {
    const Bytes16 packed = rows.Load(0);
    DROVER_UNROLL
    for (int quarter = 0; quarter < 4; ++quarter) {
      const Bytes16 codes = rows.Load(16 + 16 * quarter);
      DROVER_UNROLL
      for (int run = 0; run < 4; ++run) {
        const int group = GroupOfQuarter(quarter, run);
        sink.Group(group, {Bits(codes, 2 * run, 2)}, Field(packed[group / 4], 8 * (group % 4), 4));
      }
    }
    const Words halves = rows.Load(68)[3];
    Shape::Scales scales{LowHalf(halves), hn::Neg(HighHalf(halves))};
    DROVER_UNROLL
    for (int pair = 0; pair < 8; ++pair) {
      const int from = 16 * (pair % 2) + 4;
      scales.min_pairs[pair] =
          Pair(Field(packed[pair / 2], from, 4), Field(packed[pair / 2], from + 8, 4));
    }
    return scales;
  }
};

}  // namespace drover::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
