// Operations that compute each F32 row from the same row of their sources.
#include <cmath>

#include "worker/kernels/kernels.h"
#include "worker/kernels/tensor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/row_arithmetic.cc"
#include <hwy/foreach_target.h>

#include "worker/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drover::kernels::HWY_NAMESPACE {
namespace {

using RowFunction = void (*)(const ggml_tensor& node, RowIndex at);
using Activation = Floats (*)(Floats x);

template <RowFunction kFunction>
void EachRow(const ggml_tensor& node, Workspace& workspace) {
  workspace.team.ParallelForItems(RowCount(node), Extent(node, 0),
                                  [&](size_t row) { kFunction(node, NthRow(node, row)); });
}

// The second source is repeated to fill the shape of the first. Its rows may have a single value.
template <bool kMultiply>
void Binary(const ggml_tensor& node, RowIndex at) {
  const auto apply = [](Floats a, Floats b)
                         HWY_ATTR { return kMultiply ? hn::Mul(a, b) : hn::Add(a, b); };
  const float* left = Row<float>(*node.src[0], at);
  const auto* right = RepeatedRow<float>(*node.src[1], at);
  if (node.src[1]->ne[0] == 1) {
    const Floats value = hn::Set(kF32, *right);
    MapRow(
        Extent(node, 0), Row<float>(node, at), [&](Floats a) HWY_ATTR { return apply(a, value); },
        left);
  } else {
    MapRow(Extent(node, 0), Row<float>(node, at), apply, left, right);
  }
}

void Scale(const ggml_tensor& node, RowIndex at) {
  const Floats factor = hn::Set(kF32, FloatParameter(node, 0));
  const Floats bias = hn::Set(kF32, FloatParameter(node, 1));
  MapRow(
      Extent(node, 0), Row<float>(node, at),
      [&](Floats x) HWY_ATTR { return hn::MulAdd(x, factor, bias); }, Row<float>(*node.src[0], at));
}

// The mean of (value - center), or of its square.
template <bool kSquare>
float MeanAround(float center, const float* values, size_t count) {
  const Floats centers = hn::Set(kF32, center);
  Floats sums = hn::Zero(kF32);
  const auto add = [&](Floats x) HWY_ATTR {
    x = hn::Sub(x, centers);
    sums = kSquare ? hn::MulAdd(x, x, sums) : hn::Add(x, sums);
  };
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) add(hn::LoadU(kF32, values + i));
  if (i < count) add(hn::LoadNOr(centers, kF32, values + i, count - i));
  return hn::ReduceSum(kF32, sums) / static_cast<float>(count);
}

template <bool kCenter>
void Normalize(const ggml_tensor& node, RowIndex at) {
  const size_t count = Extent(node, 0);
  const float* in = Row<float>(*node.src[0], at);
  const float mean = kCenter ? MeanAround<false>(0, in, count) : 0;
  const float factor = 1 / std::sqrt(MeanAround<true>(mean, in, count) + FloatParameter(node, 0));
  MapRow(
      count, Row<float>(node, at),
      [&](Floats x)
          HWY_ATTR { return hn::Mul(hn::Sub(x, hn::Set(kF32, mean)), hn::Set(kF32, factor)); },
      in);
}

HWY_INLINE Floats Sigmoid(Floats x) {
  const Floats one = hn::Set(kF32, 1);
  const Floats small = ExpOfNegative(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, hn::Zero(kF32)), small, one), hn::Add(one, small));
}

HWY_INLINE Floats Silu(Floats x) { return hn::Mul(x, Sigmoid(x)); }

// The tanh approximation, using (1 + tanh(u)) / 2 = sigmoid(2u).
HWY_INLINE Floats Gelu(Floats x) {
  constexpr float kFactor = 2 * 0.7978845608F;
  const Floats slope =
      hn::MulAdd(hn::Mul(x, x), hn::Set(kF32, kFactor * 0.044715F), hn::Set(kF32, kFactor));
  return hn::Mul(x, Sigmoid(hn::Mul(x, slope)));
}

template <Activation kActivation>
void Activate(const ggml_tensor& node, RowIndex at) {
  MapRow(
      Extent(node, 0), Row<float>(node, at), [](Floats x) HWY_ATTR { return kActivation(x); },
      Row<float>(*node.src[0], at));
}

// The gate and the value of a GLU are two sources, or the two halves of one.
template <typename Function>
HWY_INLINE void MapGlu(const ggml_tensor& node, RowIndex at, Function function) {
  const size_t count = Extent(node, 0);
  const float* gate = Row<float>(*node.src[0], at);
  const float* value = node.src[1] != nullptr ? Row<float>(*node.src[1], at) : gate + count;
  if (node.src[1] == nullptr && node.op_params[1] != 0) std::swap(gate, value);
  MapRow(count, Row<float>(node, at), function, gate, value);
}

template <Activation kActivation>
void Glu(const ggml_tensor& node, RowIndex at) {
  MapGlu(node, at,
         [](Floats gate, Floats value) HWY_ATTR { return hn::Mul(kActivation(gate), value); });
}

// The SwiGLU of gpt-oss.
void ClampedSwiGlu(const ggml_tensor& node, RowIndex at) {
  const Floats alpha = hn::Set(kF32, FloatParameter(node, 2));
  const Floats limit = hn::Set(kF32, FloatParameter(node, 3));
  MapGlu(node, at, [&](Floats gate, Floats value) HWY_ATTR {
    gate = hn::Min(gate, limit);
    value = hn::Add(hn::Clamp(value, hn::Neg(limit), limit), hn::Set(kF32, 1));
    return hn::Mul(hn::Mul(gate, Sigmoid(hn::Mul(alpha, gate))), value);
  });
}

Kernel ChooseGlu(ggml_glu_op op) {
  if (op == GGML_GLU_OP_SWIGLU) return EachRow<Glu<Silu>>;
  if (op == GGML_GLU_OP_GEGLU) return EachRow<Glu<Gelu>>;
  return op == GGML_GLU_OP_SWIGLU_OAI ? EachRow<ClampedSwiGlu> : nullptr;
}

Kernel ChooseUnary(ggml_unary_op op) {
  if (op == GGML_UNARY_OP_SILU) return EachRow<Activate<Silu>>;
  if (op == GGML_UNARY_OP_GELU) return EachRow<Activate<Gelu>>;
  return nullptr;
}

Kernel ChooseRowArithmetic(const ggml_tensor& node) {
  const ggml_tensor* second = node.src[1];
  if (!HasFloatRows(node) || !HasFloatRows(*node.src[0]) ||
      (second != nullptr && !HasFloatRows(*second)))
    return nullptr;
  if (second != nullptr && second->ne[0] != 1 && second->ne[0] != node.ne[0]) return nullptr;
  switch (node.op) {
    case GGML_OP_ADD:
      return EachRow<Binary<false>>;
    case GGML_OP_MUL:
      return EachRow<Binary<true>>;
    case GGML_OP_SCALE:
      return EachRow<Scale>;
    case GGML_OP_NORM:
      return EachRow<Normalize<true>>;
    case GGML_OP_RMS_NORM:
      return EachRow<Normalize<false>>;
    case GGML_OP_GLU:
      return ChooseGlu(ggml_get_glu_op(&node));
    case GGML_OP_UNARY:
      return ChooseUnary(ggml_get_unary_op(&node));
    default:
      return nullptr;
  }
}

}  // namespace
}  // namespace drover::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace drover::kernels {

HWY_EXPORT(ChooseRowArithmetic);

Kernel FindRowArithmetic(const ggml_tensor& node) {
  return HWY_DYNAMIC_DISPATCH(ChooseRowArithmetic)(node);
}

}  // namespace drover::kernels
#endif
