// The kernels that work on one row at a time.
#include <complex>
#include <functional>
#include <numbers>
#include <numeric>

#include "tests/worker/kernels/fixture.h"

namespace drover::kernels {
namespace {

constexpr std::array<int64_t, 5> kLengths = {1, 5, 16, 37, 3001};

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double Silu(double x) { return x * Sigmoid(x); }
double Gelu(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

class RowKernels : public KernelTest {
 protected:
  // The node's second source, if it has one, is repeated to the shape of the first.
  void ExpectEachValue(ggml_tensor* node, const std::function<double(double, double)>& scalar) {
    SCOPED_TRACE(ggml_op_desc(node));
    const ggml_tensor* second = node->src[node->src[1] != nullptr ? 1 : 0];
    ExpectRows(Compute(node, 2), 2e-6, [&](RowIndex at) {
      const Values a = RowOf(node->src[0], at);
      const Values b = RowOf(second, {at.i1 % second->ne[1], at.i2 % second->ne[2]});
      std::vector<double> out(a.size());
      for (size_t i = 0; i < a.size(); ++i) out[i] = scalar(a[i], b[i % b.size()]);
      return out;
    });
  }
};

TEST_P(RowKernels, ArithmeticMatchesTheScalarVersion) {
  for (const int64_t length : kLengths) {
    ggml_tensor* a = RandomTensor(GGML_TYPE_F32, {length, 3, 2, 1});
    for (const std::array<int64_t, 4> shape :
         {std::array<int64_t, 4>{length, 3, 2, 1}, {length, 1, 1, 1}, {1, 3, 1, 1}}) {
      ExpectEachValue(ggml_add(context(), a, RandomTensor(GGML_TYPE_F32, shape)), std::plus());
      ExpectEachValue(ggml_mul(context(), a, RandomTensor(GGML_TYPE_F32, shape)),
                      std::multiplies());
    }
    ExpectEachValue(ggml_scale_bias(context(), a, 3, -2),
                    [](double x, double) { return 3 * x - 2; });
  }
}

TEST_P(RowKernels, ActivationsMatchTheScalarVersion) {
  for (const int64_t length : kLengths) {
    ggml_tensor* gate = RandomTensor(GGML_TYPE_F32, {length, 3, 1, 1}, length == 37 ? 200 : 4);
    ggml_tensor* up = RandomTensor(GGML_TYPE_F32, {length, 3, 1, 1});
    ExpectEachValue(ggml_silu(context(), gate), [](double x, double) { return Silu(x); });
    ExpectEachValue(ggml_gelu(context(), gate), [](double x, double) { return Gelu(x); });
    ExpectEachValue(ggml_swiglu_split(context(), gate, up),
                    [](double x, double y) { return Silu(x) * y; });
    ExpectEachValue(ggml_geglu_split(context(), gate, up),
                    [](double x, double y) { return Gelu(x) * y; });
    ExpectEachValue(ggml_swiglu_oai(context(), gate, up, 1.75, 2), [](double x, double y) {
      x = std::min(x, 2.0);
      return x * Sigmoid(1.75 * x) * (std::clamp(y, -2.0, 2.0) + 1);
    });
  }
}

TEST_P(RowKernels, AGluMayHaveItsGateInEitherHalfOfOneRow) {
  ggml_tensor* both = RandomTensor(GGML_TYPE_F32, {42, 2, 1, 1});
  for (const bool swapped : {false, true}) {
    ExpectRows(Compute(ggml_glu(context(), both, GGML_GLU_OP_SWIGLU, swapped)), 2e-6,
               [&](RowIndex at) {
                 const Values in = RowOf(both, at);
                 std::vector<double> out(21);
                 for (size_t i = 0; i < 21; ++i)
                   out[i] = swapped ? Silu(in[21 + i]) * in[i] : Silu(in[i]) * in[21 + i];
                 return out;
               });
  }
}

TEST_P(RowKernels, NormsMatchTheScalarVersion) {
  for (const int64_t length : kLengths) {
    ggml_tensor* in = RandomTensor(GGML_TYPE_F32, {length, 3, 2, 1}, 5);
    for (const bool centers : {false, true}) {
      ggml_tensor* node = (centers ? ggml_norm : ggml_rms_norm)(context(), in, 0.25);
      ExpectRows(Compute(node, 2), 1e-5, [&](RowIndex at) {
        const Values row = RowOf(in, at);
        const auto count = static_cast<double>(length);
        const double mean = centers ? std::accumulate(row.begin(), row.end(), 0.0) / count : 0;
        double variance = 0;
        for (const float x : row) variance += (x - mean) * (x - mean) / count;
        std::vector<double> out(row.begin(), row.end());
        for (double& x : out) x = (x - mean) / std::sqrt(variance + 0.25);
        return out;
      });
    }
  }
}

struct RopeCase {
  int head_size;
  int dimensions;
  float scale = 1;
  float extrapolation = 0;
  bool factors = false;
};

constexpr float kRopeBase = 10'000;
constexpr int kTrainedContext = 256;

Values ScalarRope(const RopeCase& c, int mode, int position, const Values& factors, Values head) {
  std::array<float, 2> ramp{};
  ggml_rope_yarn_corr_dims(c.dimensions, kTrainedContext, kRopeBase, 32, 1, ramp.data());
  const double magnitude = 1.5 * (c.extrapolation == 0 ? 1 : 1 - 0.1 * std::log(c.scale));
  for (int pair = 0; pair < c.dimensions / 2; ++pair) {
    const double plain = position * std::pow(kRopeBase, -2.0 * pair / c.dimensions) / factors[pair];
    const double along = (static_cast<double>(pair) - ramp[0]) / (ramp[1] - ramp[0]);
    const double angle =
        std::lerp(c.scale * plain, plain, c.extrapolation * (1 - std::clamp(along, 0.0, 1.0)));
    float& x = head[mode == GGML_ROPE_TYPE_NEOX ? pair : 2 * pair];
    float& y = head[mode == GGML_ROPE_TYPE_NEOX ? pair + c.dimensions / 2 : 2 * pair + 1];
    const std::complex<double> turned = std::complex<double>(x, y) * std::polar(magnitude, angle);
    x = static_cast<float>(turned.real());
    y = static_cast<float>(turned.imag());
  }
  return head;
}

TEST_P(RowKernels, RopeMatchesTheScalarVersion) {
  const std::vector<int32_t> positions = {0, 1, 77, 300};
  for (const int mode : {GGML_ROPE_TYPE_NORMAL, GGML_ROPE_TYPE_NEOX}) {
    for (const RopeCase& c : {RopeCase{64, 64},
                              {38, 38},
                              {80, 20},
                              {64, 64, 0.25},
                              {64, 64, 0.25, 1},
                              {32, 32, 1, 0, true}}) {
      ggml_tensor* in = RandomTensor(GGML_TYPE_F32, {c.head_size, 3, 4, 1});
      Values factors(c.dimensions / 2, 1);
      if (c.factors) std::iota(factors.begin(), factors.end(), 1);
      ggml_tensor* node = ggml_rope_ext(
          context(), in, Indices(positions),
          c.factors ? Tensor(GGML_TYPE_F32, {c.dimensions / 2, 1, 1, 1}, factors) : nullptr,
          c.dimensions, mode, kTrainedContext, kRopeBase, c.scale, c.extrapolation, 1.5, 32, 1);
      ExpectRows(Compute(node, 2), 3e-4, [&](RowIndex at) {
        return ScalarRope(c, mode, positions[at.i2], factors, RowOf(in, at));
      });
    }
  }
}

TEST_P(RowKernels, RopeWithDimensionsThatDoNotFitTheHeadIsLeftToGgml) {
  ggml_tensor* in = RandomTensor(GGML_TYPE_F32, {32, 1, 1, 1});
  for (const int dimensions : {-2, 31, 34})
    EXPECT_EQ(FindKernel(*ggml_rope(context(), in, Indices<int32_t>({0}), dimensions, 0)), nullptr);
}

TEST_P(RowKernels, RowsAreReadAsGgmlConvertsThem) {
  const std::vector<int32_t> ids = {4, 0, 4, 2};
  for (const auto [type, length] : {std::pair(GGML_TYPE_F32, 7),
                                    {GGML_TYPE_F16, 37},
                                    {GGML_TYPE_BF16, 21},
                                    {GGML_TYPE_Q8_0, 96},
                                    {GGML_TYPE_Q6_K, 256}}) {
    ggml_tensor* table = RandomTensor(type, {length, 5, 1, 1});
    ExpectRows(Compute(ggml_get_rows(context(), table, Indices(ids))), 0,
               [&](RowIndex at) { return RowOf(table, {static_cast<size_t>(ids[at.i1])}); });
  }
}

TEST_P(RowKernels, RowsAreWrittenAsGgmlConvertsThem) {
  Values values = Noise(74);
  std::ranges::copy(Values{-INFINITY, INFINITY, 1e5, 65504, 1e-7, 1e-9}, values.begin());
  ggml_tensor* rows = Tensor(GGML_TYPE_F32, {37, 2, 1, 1}, values);
  const ggml_tensor* halves = Tensor(GGML_TYPE_F16, {37, 2, 1, 1}, values);
  ExpectRows(Compute(ggml_cast(context(), rows, GGML_TYPE_F16)), 0,
             [&](RowIndex at) { return RowOf(halves, at); });
  ggml_tensor* cache = Tensor(GGML_TYPE_F16, {37, 3, 1, 1}, Values(111, 9));
  Compute(ggml_set_rows(context(), cache, rows, Indices<int64_t>({2, 0})));
  ExpectRows(cache, 0, [&](RowIndex at) {
    return at.i1 == 1 ? Values(37, 9) : RowOf(halves, {at.i1 == 0 ? 1U : 0U});
  });
}

TEST_P(RowKernels, RowsAreWrittenToAQuantizedCacheAsGgmlQuantizesThem) {
  Values values = Noise(192);
  std::fill_n(values.begin() + 32, 32, 0);
  const ggml_tensor* blocks = Tensor(GGML_TYPE_Q8_0, {96, 2, 1, 1}, values);
  ggml_tensor* cache = Tensor(GGML_TYPE_Q8_0, {96, 3, 1, 1}, Values(288, 127));
  Compute(ggml_set_rows(context(), cache, Tensor(GGML_TYPE_F32, {96, 2, 1, 1}, values),
                        Indices<int64_t>({2, 0})));
  ExpectRows(cache, 0, [&](RowIndex at) {
    return at.i1 == 1 ? Values(96, 127) : RowOf(blocks, {at.i1 == 0 ? 1U : 0U});
  });
}

DROVER_TEST_EVERY_TARGET(RowKernels);

}  // namespace
}  // namespace drover::kernels
