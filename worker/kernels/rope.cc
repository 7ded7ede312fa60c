// Rotary position embeddings, with YaRN scaling and frequency factors.
#include <algorithm>
#include <array>
#include <cmath>

#include "worker/kernels/kernels.h"
#include "worker/kernels/tensor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/rope.cc"
#include <hwy/foreach_target.h>

#include "worker/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drover::kernels::HWY_NAMESPACE {
namespace {

// The parameters of a ROPE node.
struct Rope {
  explicit Rope(const ggml_tensor& node)
      : dimensions(node.op_params[1]),
        adjacent_pairs(node.op_params[2] == GGML_ROPE_TYPE_NORMAL),
        frequency_scale(FloatParameter(node, 6)),
        extrapolation(FloatParameter(node, 7)),
        magnitude(FloatParameter(node, 8)),
        factors(node.src[2] != nullptr ? Row<float>(*node.src[2], {}) : nullptr) {
    const float base = FloatParameter(node, 5);
    ratio = std::pow(base, -2.0F / static_cast<float>(dimensions));
    if (extrapolation == 0) return;
    ggml_rope_yarn_corr_dims(node.op_params[1], node.op_params[4], base, FloatParameter(node, 9),
                             FloatParameter(node, 10), ramp.data());
    magnitude *= 1 + 0.1F * std::log(1 / frequency_scale);
  }

  // Fills the tables for which rotated[i] = x[i] * cosines[i] + x[partner of i] * sines[i].
  void FillTables(int32_t position, float* cosines, float* sines) const {
    auto unscaled = static_cast<float>(position);
    for (size_t pair = 0; pair < dimensions / 2; ++pair) {
      const float plain = factors != nullptr ? unscaled / factors[pair] : unscaled;
      const float along =
          (static_cast<float>(pair) - ramp[0]) / std::max(0.001F, ramp[1] - ramp[0]);
      const float mix = (1 - std::clamp(along, 0.0F, 1.0F)) * extrapolation;
      const float angle = frequency_scale * plain * (1 - mix) + plain * mix;
      const size_t first = adjacent_pairs ? 2 * pair : pair;
      const size_t second = adjacent_pairs ? first + 1 : first + dimensions / 2;
      cosines[first] = cosines[second] = std::cos(angle) * magnitude;
      sines[second] = std::sin(angle) * magnitude;
      sines[first] = -sines[second];
      unscaled *= ratio;
    }
  }

  size_t dimensions;    // The number that are rotated. The rest of a head is copied.
  bool adjacent_pairs;  // If false, the two halves of the dimensions pair up (NeoX).
  float frequency_scale;
  float extrapolation;
  float magnitude;
  const float* factors;
  float ratio = 1;  // The ratio of each pair's frequency to the previous pair's.
  std::array<float, 2> ramp{};
};

void RotateHead(const Rope& rope, const float* cosines, const float* sines, const float* in,
                float* out) {
  if (rope.adjacent_pairs) {
    const auto rotate = [](Floats x, Floats cosine, Floats sine) HWY_ATTR {
      return hn::MulAdd(x, cosine, hn::Mul(hn::Reverse2(kF32, x), sine));
    };
    MapRow(rope.dimensions, out, rotate, in, cosines, sines);
    return;
  }
  const size_t half = rope.dimensions / 2;
  for (size_t i = 0; i < half; i += kLanes) {
    const size_t count = std::min(kLanes, half - i);
    const Floats first = hn::LoadN(kF32, in + i, count);
    const Floats second = hn::LoadN(kF32, in + half + i, count);
    const Floats cosine = hn::LoadN(kF32, cosines + i, count);
    const Floats sine = hn::LoadN(kF32, sines + half + i, count);
    hn::StoreN(hn::NegMulAdd(second, sine, hn::Mul(first, cosine)), kF32, out + i, count);
    hn::StoreN(hn::MulAdd(first, sine, hn::Mul(second, cosine)), kF32, out + half + i, count);
  }
}

bool HaveSameTables(const ggml_tensor& a, const ggml_tensor& b) {
  return a.src[1] == b.src[1] && a.src[2] == b.src[2] &&
         std::ranges::equal(a.op_params, b.op_params);
}

void Rotate(const ggml_tensor& node, Workspace& workspace) {
  // A sine and a cosine take about as long as touching this many numbers.
  constexpr size_t kTrigonometryCost = 32;
  const Rope rope(node);
  const size_t tokens = Extent(node, 2);
  const size_t size = rope.dimensions;
  auto* tables = workspace.rope_table.Reserve<float>(tokens * 2 * size);
  if (workspace.rope_table_of == nullptr || !HaveSameTables(*workspace.rope_table_of, node)) {
    workspace.team.ParallelForItems(tokens, size * kTrigonometryCost, [&](size_t token) {
      float* cosines = tables + token * 2 * size;
      rope.FillTables(Row<int32_t>(*node.src[1], {})[token], cosines, cosines + size);
    });
    workspace.rope_table_of = &node;
  }
  const size_t length = Extent(node, 0);
  workspace.team.ParallelForItems(tokens, length * Extent(node, 1), [&](size_t token) {
    const float* cosines = tables + token * 2 * size;
    for (size_t i3 = 0; i3 < Extent(node, 3); ++i3) {
      for (size_t head = 0; head < Extent(node, 1); ++head) {
        const float* in = Row<float>(*node.src[0], {head, token, i3});
        auto* out = Row<float>(node, {head, token, i3});
        RotateHead(rope, cosines, cosines + size, in, out);
        if (in != out) std::copy(in + size, in + length, out + size);
      }
    }
  });
}

Kernel ChooseRope(const ggml_tensor& node) {
  const int mode = node.op_params[2];
  const int dimensions = node.op_params[1];
  const bool supported = dimensions > 0 && dimensions % 2 == 0 && dimensions <= node.ne[0] &&
                         (mode == GGML_ROPE_TYPE_NORMAL || mode == GGML_ROPE_TYPE_NEOX) &&
                         HasFloatRows(node) && HasFloatRows(*node.src[0]);
  return supported ? Rotate : nullptr;
}

}  // namespace
}  // namespace drover::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace drover::kernels {

HWY_EXPORT(ChooseRope);

Kernel FindRope(const ggml_tensor& node) { return HWY_DYNAMIC_DISPATCH(ChooseRope)(node); }

}  // namespace drover::kernels
#endif
