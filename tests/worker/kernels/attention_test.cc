#include <bit>
#include <numeric>

#include "tests/worker/kernels/fixture.h"

namespace drover::kernels {
namespace {

struct AttentionCase {
  ggml_type cache = GGML_TYPE_F16;
  int64_t key_size = 64;
  int64_t value_size = 64;
  int64_t heads = 6;
  int64_t kv_heads = 2;
  int64_t tokens = 5;
  int64_t keys = 45;  // The tokens are the last of these.
  int64_t sequences = 1;
  bool masked = true;
  int64_t window = 1000;
  float max_bias = 0;
  float soft_cap = 0;
  bool sinks = false;
};

class Attending : public KernelTest {
 protected:
  static constexpr float kScale = 0.2F;

  // Laid out as in libllama: the heads of a token are adjacent.
  ggml_tensor* ByHead(ggml_type type, int64_t size, int64_t heads, int64_t tokens,
                      int64_t sequences) {
    return ggml_permute(context(), RandomTensor(type, {size, heads, tokens, sequences}), 0, 2, 1,
                        3);
  }

  // Each sequence is one key shorter than the one before.
  ggml_tensor* Mask(const AttentionCase& c) {
    Values mask;
    for (int64_t sequence = 0; sequence < c.sequences; ++sequence) {
      for (int64_t token = 0; token < c.tokens; ++token) {
        for (int64_t key = 0; key < c.keys; ++key) {
          const int64_t distance = c.keys - c.tokens + token - sequence - key;
          const float bias = c.max_bias > 0 ? -static_cast<float>(distance) : 0;
          mask.push_back(distance < 0 || distance >= c.window ? -INFINITY : bias);
        }
      }
    }
    return Tensor(GGML_TYPE_F16, {c.keys, c.tokens, 1, c.sequences}, mask);
  }

  ggml_tensor* Node(const AttentionCase& c) {
    ggml_tensor* q = ByHead(GGML_TYPE_F32, c.key_size, c.heads, c.tokens, c.sequences);
    ggml_tensor* k = ByHead(c.cache, c.key_size, c.kv_heads, c.keys, c.sequences);
    ggml_tensor* v = ByHead(c.cache, c.value_size, c.kv_heads, c.keys, c.sequences);
    ggml_tensor* node = ggml_flash_attn_ext(context(), q, k, v, c.masked ? Mask(c) : nullptr,
                                            kScale, c.max_bias, c.soft_cap);
    if (c.sinks)
      ggml_flash_attn_ext_add_sinks(node, RandomTensor(GGML_TYPE_F32, {c.heads, 1, 1, 1}, 3));
    return node;
  }

  static double Slope(const AttentionCase& c, size_t head) {
    const auto power = static_cast<double>(std::bit_floor<size_t>(c.heads));
    const auto index = static_cast<double>(head);
    return index < power ? std::pow(2, -c.max_bias / power * (index + 1))
                         : std::pow(2, -c.max_bias / 2 / power * (2 * (index - power) + 1));
  }

  static std::vector<double> Scalar(const AttentionCase& c, const ggml_tensor* node, size_t head,
                                    size_t token, size_t sequence) {
    const Values query = RowOf(node->src[0], {token, head, sequence});
    const Values mask = c.masked ? RowOf(node->src[3], {token, 0, sequence}) : Values(c.keys);
    const size_t kv_head = head / (c.heads / c.kv_heads);
    double total = c.sinks ? std::exp(RowOf(node->src[4], {})[head]) : 0;
    std::vector<double> out(c.value_size);
    for (size_t key = 0; key < mask.size(); ++key) {
      if (std::isinf(mask[key])) continue;
      const Values k = RowOf(node->src[1], {key, kv_head, sequence});
      const Values v = RowOf(node->src[2], {key, kv_head, sequence});
      double score = kScale * std::inner_product(k.begin(), k.end(), query.begin(), 0.0);
      if (c.soft_cap != 0) score = c.soft_cap * std::tanh(score / c.soft_cap);
      const double weight = std::exp(score + Slope(c, head) * mask[key]);
      total += weight;
      for (size_t i = 0; i < out.size(); ++i) out[i] += weight * v[i];
    }
    for (double& value : out) value = total == 0 ? 0 : value / total;
    return out;
  }

  void Check(const AttentionCase& c) {
    ggml_tensor* node = Node(c);
    ExpectRows(Compute(node, Draw(1, 3)), 2e-5,
               [&](RowIndex at) { return Scalar(c, node, at.i1, at.i2, at.i3); });
  }
};

TEST_P(Attending, MatchesTheScalarVersionForAnyHeadSize) {
  for (const auto [key_size, value_size] :
       {std::pair(1, 1), {7, 9}, {40, 40}, {80, 33}, {576, 512}})
    Check({.key_size = key_size, .value_size = value_size, .heads = 2, .kv_heads = 1, .tokens = 3});
}

TEST_P(Attending, MatchesTheScalarVersionForAnyGroupingAndLength) {
  Check({.heads = 3, .kv_heads = 3, .tokens = 1, .keys = 1});
  Check({.key_size = 16, .heads = 9, .kv_heads = 3, .tokens = 1, .keys = 300});
  Check({.key_size = 16, .value_size = 16, .heads = 7, .kv_heads = 1, .tokens = 37});
  Check({.key_size = 8, .value_size = 8, .heads = 100, .kv_heads = 1, .tokens = 2});
  Check({.tokens = 2, .sequences = 3});
}

TEST_P(Attending, MatchesTheScalarVersionWithEachOption) {
  Check({.masked = false});
  Check({.window = 11});
  Check({.max_bias = 8});
  Check({.soft_cap = 1.5});
  Check({.sinks = true});
  // The first token of the second sequence sees no key.
  Check({.tokens = 4, .keys = 4, .sequences = 2});
  Check({.tokens = 4, .keys = 4, .sequences = 2, .sinks = true});
}

TEST_P(Attending, MatchesTheScalarVersionForEachTypeOfCache) {
  for (const ggml_type type : {GGML_TYPE_Q8_0, GGML_TYPE_Q4_0, GGML_TYPE_BF16, GGML_TYPE_F32}) {
    Check({.cache = type});
    Check({.cache = type, .value_size = 96, .heads = 1, .kv_heads = 1, .tokens = 1, .keys = 200});
  }
}

TEST_P(Attending, ATokenGetsTheSameBitsAloneWithOnlyTheKeysThatItSees) {
  for (const AttentionCase& c :
       {AttentionCase{.tokens = 40, .keys = 290},
        {.cache = GGML_TYPE_Q8_0, .tokens = 40, .keys = 290},
        {.key_size = 24, .value_size = 40, .tokens = 9, .keys = 70},
        {.heads = 2, .kv_heads = 1, .tokens = 60, .keys = 200, .window = 150}}) {
    const ggml_tensor* batch = Compute(Node(c), 2);
    const auto part = [&](ggml_tensor* whole, int64_t first, int64_t count) {
      return ggml_view_3d(context(), whole, whole->ne[0], count, whole->ne[2], whole->nb[1],
                          whole->nb[2], first * whole->nb[1]);
    };
    for (int64_t token = 0; token < c.tokens; token += 4) {
      const int64_t end = c.keys - c.tokens + token + 1;
      const int64_t count = std::min(end, c.window);
      ggml_tensor* alone = ggml_flash_attn_ext(
          context(), part(batch->src[0], token, 1), part(batch->src[1], end - count, count),
          part(batch->src[2], end - count, count), nullptr, kScale, 0, 0);
      ExpectRows(Compute(alone, Draw(1, 3)), 0,
                 [&](RowIndex at) { return RowOf(batch, {at.i1, static_cast<size_t>(token)}); });
    }
  }
}

DROVER_TEST_EVERY_TARGET(Attending);

}  // namespace
}  // namespace drover::kernels
