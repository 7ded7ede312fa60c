#include <numeric>
#include <span>

#include "tests/worker/kernels/fixture.h"

namespace drover::kernels {
namespace {

constexpr std::array kIntegerTypes = {
    GGML_TYPE_Q8_0,  GGML_TYPE_Q4_0,   GGML_TYPE_Q4_1,   GGML_TYPE_Q5_0, GGML_TYPE_Q5_1,
    GGML_TYPE_MXFP4, GGML_TYPE_IQ4_NL, GGML_TYPE_IQ4_XS, GGML_TYPE_Q2_K, GGML_TYPE_Q3_K,
    GGML_TYPE_Q4_K,  GGML_TYPE_Q5_K,   GGML_TYPE_Q6_K};
// The last two stand for the types that take the general path.
constexpr std::array kFloatTypes = {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_TQ2_0,
                                    GGML_TYPE_NVFP4};

std::vector<ggml_type> AllTypes() {
  std::vector<ggml_type> types(kIntegerTypes.begin(), kIntegerTypes.end());
  types.insert(types.end(), kFloatTypes.begin(), kFloatTypes.end());
  return types;
}

// What the integer kernels make of activations: 8 bits, with a scale for each block.
Values Rounded(ggml_type weights, Values values) {
  if (std::ranges::count(kIntegerTypes, weights) == 0) return values;
  const size_t size = ggml_blck_size(weights);
  for (size_t start = 0; start < values.size(); start += size) {
    const std::span block = std::span(values).subspan(start, size);
    float largest = 0;
    for (const float value : block) largest = std::max(largest, std::abs(value));
    for (float& value : block)
      value = largest == 0 ? 0 : std::nearbyint(value * (127 / largest)) * (largest / 127);
  }
  return values;
}

class MatMul : public KernelTest {
 protected:
  static std::vector<double> Scalar(const ggml_tensor* weights, size_t i2, size_t i3,
                                    const Values& column) {
    const Values rounded = Rounded(weights->type, column);
    std::vector<double> sums;
    for (size_t i1 = 0; i1 < Extent(*weights, 1); ++i1) {
      const Values row = RowOf(weights, {i1, i2, i3});
      sums.push_back(std::inner_product(row.begin(), row.end(), rounded.begin(), 0.0));
    }
    return sums;
  }

  void Check(ggml_tensor* weights, ggml_tensor* columns, int threads = 1) {
    const size_t share = columns->ne[2] / weights->ne[2];
    ExpectRows(Compute(ggml_mul_mat(context(), weights, columns), threads), 1e-4,
               [&](RowIndex at) { return Scalar(weights, at.i2 / share, 0, RowOf(columns, at)); });
  }

  // Up to two and a half panels.
  int64_t OddDepth(ggml_type type) {
    return ggml_blck_size(type) * Draw(1, static_cast<int>(640 / ggml_blck_size(type)));
  }
};

TEST_P(MatMul, MatchesTheScalarProductOnOddShapes) {
  for (const ggml_type type : AllTypes()) {
    SCOPED_TRACE(ggml_type_name(type));
    for (const auto [rows, columns] : {std::pair(1, 1), {67, 1}, {33, 2}, {37, 7}, {5, 133}}) {
      const int64_t depth = OddDepth(type);
      Check(RandomTensor(type, {depth, rows, 1, 1}),
            RandomTensor(GGML_TYPE_F32, {depth, columns, 1, 1}), Draw(1, 3));
    }
  }
}

TEST_P(MatMul, TheLargestCodesDoNotOverflow) {
  for (const ggml_type type : kIntegerTypes) {
    SCOPED_TRACE(ggml_type_name(type));
    // One value of the other sign in each 16 stretches the range, so the rest get its last code.
    Values weights;
    for (const float sign : {1.0F, -1.0F}) {
      for (const float odd_one : {1.0F, -1.0F, -1.02F}) {
        for (int i = 0; i < 256; ++i) weights.push_back(sign * (i % 16 == 0 ? odd_one : 1));
      }
    }
    Values columns(256, 1);
    columns.resize(512, -1);
    for (const int64_t count : {1, 2})
      Check(Tensor(type, {256, 6, 1, 1}, weights),
            Tensor(GGML_TYPE_F32, {256, count, 1, 1}, columns));
  }
}

TEST_P(MatMul, PlanesOfColumnsShareMatricesAndMayBeStrided) {
  for (const ggml_type type : {GGML_TYPE_Q8_0, GGML_TYPE_F16}) {
    ggml_tensor* weights = ggml_permute(context(), RandomTensor(type, {96, 2, 35, 1}), 0, 2, 1, 3);
    Check(weights, ggml_permute(context(), RandomTensor(GGML_TYPE_F32, {96, 6, 3, 2}), 0, 2, 1, 3));
  }
}

TEST_P(MatMul, EachTokenUsesItsOwnExperts) {
  constexpr int kExperts = 5;
  constexpr int kUsed = 2;
  for (const ggml_type type : AllTypes()) {
    SCOPED_TRACE(ggml_type_name(type));
    const int64_t depth = OddDepth(type);
    ggml_tensor* weights = RandomTensor(type, {depth, 19, kExperts, 1});
    // The up projections share a token's input, and the down projections have one each.
    for (const auto [inputs, tokens] : {std::pair(1, 1), {1, 6}, {kUsed, 5}}) {
      std::vector<int32_t> ids(static_cast<size_t>(kUsed) * tokens);
      for (int32_t& id : ids) id = Draw(0, kExperts - 1);
      ggml_tensor* columns = RandomTensor(GGML_TYPE_F32, {depth, inputs, tokens, 1});
      ggml_tensor* node = ggml_mul_mat_id(context(), weights, columns, Indices(ids, tokens));
      ExpectRows(Compute(node, 2), 1e-4, [&, inputs = inputs](RowIndex at) {
        return Scalar(weights, ids[at.i2 * kUsed + at.i1], 0,
                      RowOf(columns, {at.i1 % inputs, at.i2}));
      });
    }
  }
}

TEST_P(MatMul, AColumnGetsTheSameBitsAloneAndInABatch) {
  for (const ggml_type type : AllTypes()) {
    SCOPED_TRACE(ggml_type_name(type));
    // Single columns of 16-bit weights have a path of their own for such depths.
    const auto depth = static_cast<int64_t>(RoundUp(OddDepth(type), 8));
    ggml_tensor* weights = RandomTensor(type, {depth, 41, 1, 1});
    for (const int64_t count : {2, 3, 15}) {
      ggml_tensor* columns = RandomTensor(GGML_TYPE_F32, {depth, count, 1, 1});
      ExpectRows(Compute(ggml_mul_mat(context(), weights, columns), 3), 0, [&](RowIndex at) {
        ggml_tensor* alone = Tensor(GGML_TYPE_F32, {depth, 1, 1, 1}, RowOf(columns, at));
        return RowOf(Compute(ggml_mul_mat(context(), weights, alone)), {});
      });
    }
  }
}

TEST_P(MatMul, AnInputThatIsNotANumberReachesTheOutput) {
  for (const ggml_type type : AllTypes()) {
    Values column = Noise(256);
    column[77] = NAN;
    ggml_tensor* node = ggml_mul_mat(context(), RandomTensor(type, {256, 3, 1, 1}),
                                     Tensor(GGML_TYPE_F32, {256, 1, 1, 1}, column));
    EXPECT_THAT(RowOf(Compute(node), {}), testing::Each(testing::IsNan())) << ggml_type_name(type);
  }
}

DROVER_TEST_EVERY_TARGET(MatMul);

}  // namespace
}  // namespace drover::kernels
