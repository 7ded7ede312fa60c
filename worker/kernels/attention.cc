// Attention, with one code path for prefill and decode.
//
// A tile is the queries of some tokens that share a KV head. It takes three passes: scores, softmax
// and the weighted sum of values. Each pass adds a query's terms in an order that depends only on
// the keys that the query sees, and a masked key adds an exact zero. So neither the tiling nor the
// place of a sequence in the KV cache changes a result, as long as the keys that a query sees are
// adjacent there, and in the order of their positions.
#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <vector>

#include "worker/kernels/kernels.h"
#include "worker/kernels/tensor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/attention.cc"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "worker/kernels/float_panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace drover::kernels::HWY_NAMESPACE {
namespace {

// Keys and values are converted to F32 once for each tile, so larger tiles are cheaper, as long as
// their scores fit in the L2 cache.
constexpr size_t kMinTileQueries = 24;
constexpr size_t kMaxTileQueries = 96;
constexpr size_t kTileScores = 96 * 1024;
constexpr size_t kValuesPerPanel = 32;
// Up to this many queries, it is faster to read F16 values in place than to convert them first.
constexpr size_t kFewQueries = 12;
// With fewer tiles than this for each thread, each pass over a tile is split among the threads.
constexpr size_t kTilesPerThread = 2;
constexpr size_t kKeysPerTask = 128;
constexpr size_t kValueColumnsPerTask = 32;
constexpr uint16_t kMasked = 0xFC00;  // Minus infinity in F16.

struct Range {
  size_t size() const { return end - begin; }

  size_t begin = 0;
  size_t end = 0;
};

// The range from the first to the last unmasked key in a row of the mask.
Range VisibleKeys(const uint16_t* mask, size_t count) {
  const hn::ScalableTag<uint16_t> halves;
  const auto all_masked = [&](size_t at) HWY_ATTR {
    return hn::AllTrue(halves, hn::Eq(hn::LoadU(halves, mask + at), hn::Set(halves, kMasked)));
  };
  constexpr size_t kStep = hn::MaxLanes(halves);
  Range keys{0, count};
  while (keys.size() >= kStep && all_masked(keys.end - kStep)) keys.end -= kStep;
  while (keys.size() > 0 && mask[keys.end - 1] == kMasked) --keys.end;
  while (keys.size() >= kStep && all_masked(keys.begin)) keys.begin += kStep;
  while (keys.size() > 0 && mask[keys.begin] == kMasked) ++keys.begin;
  return keys;
}

// Query q of a tile belongs to token q / group, and to head q % group among the `group` query heads
// that share the KV head.
struct Tile {
  size_t sequence = 0;
  size_t kv_head = 0;
  Range tokens;
  size_t size = 0;  // In queries.
  Range keys{};     // Covers every key that any of the tile's queries attends to.

  // These have a row for each query. Column 0 of the scores is for keys.begin.
  Matrix<float> queries{};
  Matrix<float> scores{};
  Matrix<float> outputs{};
  float* normalizers = nullptr;
};

class Attention {
 public:
  explicit Attention(const ggml_tensor& node)
      : node_(node),
        q_(*node.src[0]),
        k_(*node.src[1]),
        v_(*node.src[2]),
        mask_(node.src[3]),
        sinks_(node.src[4]),
        group_(Extent(q_, 2) / Extent(k_, 2)),
        max_bias_(FloatParameter(node, 1)),
        soft_cap_(FloatParameter(node, 2)),
        scale_(FloatParameter(node, 0) / (soft_cap_ != 0 ? soft_cap_ : 1)) {}

  void Run(Workspace& workspace) const {
    std::vector<Tile> tiles = MakeTiles();
    const size_t threads = workspace.team.size();
    if (tiles.size() < kTilesPerThread * threads && tiles.size() % threads != 0 &&
        tiles[0].keys.size() > kKeysPerTask) {
      RunByPass(tiles, workspace);
      return;
    }
    workspace.team.ParallelFor(tiles.size(), [&](size_t index, int thread) {
      Tile& tile = tiles[index];
      float* scratch = workspace.per_thread[thread].Reserve<float>(ScratchSize() + TileSize(tile));
      Prepare(tile, scratch + ScratchSize());
      Score(tile, tile.keys, scratch);
      for (size_t query = 0; query < tile.size; ++query) Softmax(tile, query);
      const Range columns{0, Extent(v_, 0)};
      for (size_t key = 0; key < tile.keys.size(); key += kValuesPerPanel)
        AddValues(tile, key, columns, scratch);
      WriteOutputs(tile, columns);
    });
  }

 private:
  void RunByPass(std::span<Tile> tiles, Workspace& workspace) const {
    size_t size = 0;
    size_t most_keys = 0;
    for (const Tile& tile : tiles) {
      size += TileSize(tile);
      most_keys = std::max(most_keys, tile.keys.size());
    }
    auto* memory = workspace.shared.Reserve<float>(size);
    for (Tile& tile : tiles) {
      Prepare(tile, memory);
      memory += TileSize(tile);
    }
    const auto scratch = [&](int thread) {
      return workspace.per_thread[thread].Reserve<float>(ScratchSize());
    };
    Team& team = workspace.team;
    team.ParallelFor(
        DivideUp(most_keys, kKeysPerTask) * tiles.size(), [&](size_t task, int thread) {
          const Tile& tile = tiles[task % tiles.size()];
          const size_t begin = tile.keys.begin + task / tiles.size() * kKeysPerTask;
          Score(tile, {begin, std::min(begin + kKeysPerTask, tile.keys.end)}, scratch(thread));
        });
    const size_t most_queries = tiles[0].size;
    team.ParallelFor(tiles.size() * most_queries, [&](size_t task, int /*thread*/) {
      const Tile& tile = tiles[task / most_queries];
      if (task % most_queries < tile.size) Softmax(tile, task % most_queries);
    });
    const size_t width = RoundUp(kValueColumnsPerTask, ggml_blck_size(v_.type));
    const size_t parts = DivideUp(Extent(v_, 0), width);
    const auto columns = [&](size_t part) {
      return Range{part % parts * width, std::min((part % parts + 1) * width, Extent(v_, 0))};
    };
    // The heads of one position are adjacent in the KV cache, so each task advances through the
    // keys for all of its parts together.
    const size_t all = tiles.size() * parts;
    const size_t tasks = std::min<size_t>(all, team.size());
    team.ParallelFor(tasks, [&](size_t task, int thread) {
      const Range own{all * task / tasks, all * (task + 1) / tasks};
      for (size_t key = 0; key < most_keys; key += kValuesPerPanel) {
        for (size_t part = own.begin; part < own.end; ++part)
          AddValues(tiles[part / parts], key, columns(part), scratch(thread));
      }
      for (size_t part = own.begin; part < own.end; ++part)
        WriteOutputs(tiles[part / parts], columns(part));
    });
  }

  std::vector<Tile> MakeTiles() const {
    const size_t queries =
        std::clamp(kTileScores / Extent(k_, 1), kMinTileQueries, kMaxTileQueries);
    const size_t step = std::max<size_t>(queries / group_, 1);
    std::vector<Tile> tiles;
    for (size_t sequence = 0; sequence < Extent(q_, 3); ++sequence) {
      const size_t first = tiles.size();
      for (size_t token = 0; token < Extent(q_, 1); token += step) {
        Tile tile{sequence, 0, {token, std::min(token + step, Extent(q_, 1))}};
        tile.size = tile.tokens.size() * group_;
        tile.keys = KeysOfTokens(sequence, tile.tokens);
        tiles.push_back(tile);
      }
      const size_t per_head = tiles.size() - first;
      for (size_t i = per_head; i < per_head * Extent(k_, 2); ++i) {
        tiles.push_back(tiles[first + i % per_head]);
        tiles.back().kv_head = i / per_head;
      }
    }
    return tiles;
  }

  Range KeysOfTokens(size_t sequence, Range tokens) const {
    if (mask_ == nullptr) return {0, Extent(k_, 1)};
    Range all;
    for (size_t plane = 0; plane < Extent(*mask_, 2); ++plane) {
      for (size_t token = tokens.begin; token < tokens.end; ++token) {
        const Range keys =
            VisibleKeys(RepeatedRow<uint16_t>(*mask_, {token, plane, sequence}), Extent(k_, 1));
        if (keys.size() == 0) continue;
        all = {all.size() == 0 ? keys.begin : std::min(all.begin, keys.begin),
               std::max(all.end, keys.end)};
      }
    }
    return all;
  }

  // In floats, as are the sizes below. One vector of padding keeps rows from mapping to the same
  // CPU cache sets.
  static size_t ScoreStride(const Tile& tile) {
    return RoundUp(tile.keys.size(), kPanelWidth) + kLanes;
  }
  size_t QueryStride() const { return RoundUp(Extent(k_, 0), kLanes); }
  size_t OutputStride() const { return RoundUp(Extent(v_, 0), kPanelWidth); }
  size_t TileSize(const Tile& tile) const {
    return tile.size * (QueryStride() + ScoreStride(tile) + OutputStride()) +
           RoundUp(tile.size, kLanes);
  }
  size_t ScratchSize() const {
    return std::max(StagingSize(Extent(k_, 0)) + PanelSize(Extent(k_, 0)),
                    kValuesPerPanel * OutputStride());
  }

  // The token, head and sequence of a query.
  RowIndex IndexOf(const Tile& tile, size_t query) const {
    return {tile.tokens.begin + query / group_, tile.kv_head * group_ + query % group_,
            tile.sequence};
  }

  const uint8_t* CacheRow(const ggml_tensor& cache, const Tile& tile, size_t key) const {
    return Row(cache, {key, tile.kv_head, tile.sequence * Extent(cache, 3) / Extent(q_, 3)});
  }

  void Prepare(Tile& tile, float* memory) const {
    tile.queries = {memory, QueryStride()};
    tile.scores = {tile.queries.Row(tile.size), ScoreStride(tile)};
    tile.outputs = {tile.scores.Row(tile.size), OutputStride()};
    tile.normalizers = tile.outputs.Row(tile.size);
    std::fill(tile.outputs.first, tile.normalizers, 0.0F);
    for (size_t query = 0; query < tile.size; ++query) {
      MapRow(
          Extent(q_, 0), tile.queries.Row(query),
          [&](Floats x) HWY_ATTR { return hn::Mul(x, hn::Set(kF32, scale_)); },
          Row<float>(q_, IndexOf(tile, query)));
    }
  }

  void Score(const Tile& tile, Range keys, float* scratch) const {
    const size_t depth = Extent(k_, 0);
    float* panel = scratch + StagingSize(depth);
    for (size_t key = keys.begin; key < keys.end; key += kPanelWidth) {
      FillPanel({k_.type, CacheRow(k_, tile, key), k_.nb[1], std::min(kPanelWidth, keys.end - key),
                 depth},
                kPanelWidth * k_.nb[1], scratch, panel);
      MultiplyByPanel({tile.queries.first, tile.queries.stride}, tile.size, {panel, kPanelWidth},
                      depth, /*add=*/false, tile.scores.From(0, key - tile.keys.begin));
    }
  }

  // The ALiBi slope, by which the head's mask is multiplied.
  float Slope(size_t head) const {
    if (max_bias_ <= 0) return 1;
    const size_t heads = std::bit_floor(Extent(q_, 2));
    const float rank =
        head < heads ? static_cast<float>(head + 1) : static_cast<float>(head - heads) + 0.5F;
    return std::exp2(-max_bias_ * rank / static_cast<float>(heads));
  }

  // Applies the soft cap and the mask, which may be null. Returns the largest score.
  float AdjustScores(float* scores, const uint16_t* mask, size_t count, float slope) const {
    if (soft_cap_ != 0) {
      MapRow(
          count, scores,
          [&](Floats x) HWY_ATTR { return hn::Mul(hn::Set(kF32, soft_cap_), hn::Tanh(kF32, x)); },
          scores);
    }
    const Floats lowest = hn::Neg(hn::Inf(kF32));
    Floats largest = lowest;
    size_t i = 0;
    for (; i + kLanes <= count; i += kLanes) {
      Floats x = hn::LoadU(kF32, scores + i);
      if (mask != nullptr)
        x = hn::MulAdd(FromHalves(hn::LoadU(kNarrowU16, mask + i)), hn::Set(kF32, slope), x);
      hn::StoreU(x, kF32, scores + i);
      largest = hn::Max(largest, x);
    }
    if (const size_t rest = count - i; rest > 0) {
      Floats x = hn::LoadNOr(lowest, kF32, scores + i, rest);
      if (mask != nullptr)
        x = hn::MulAdd(FromHalves(hn::LoadN(kNarrowU16, mask + i, rest)), hn::Set(kF32, slope), x);
      hn::StoreN(x, kF32, scores + i, rest);
      largest = hn::Max(largest, x);
    }
    return hn::ReduceMax(kF32, largest);
  }

  // Turns a query's scores into unnormalized softmax weights, and stores the normalizer by which
  // WriteOutputs() multiplies their weighted sum.
  void Softmax(const Tile& tile, size_t query) const {
    const RowIndex at = IndexOf(tile, query);
    const uint16_t* mask =
        mask_ != nullptr ? RepeatedRow<uint16_t>(*mask_, at) + tile.keys.begin : nullptr;
    const Range seen =
        mask != nullptr ? VisibleKeys(mask, tile.keys.size()) : Range{0, tile.keys.size()};
    float* row = tile.scores.Row(query);
    const float sink = sinks_ != nullptr ? Row<float>(*sinks_, {})[at.i2] : -INFINITY;
    const float largest =
        std::max(sink, AdjustScores(row + seen.begin, mask != nullptr ? mask + seen.begin : nullptr,
                                    seen.size(), Slope(at.i2)));
    std::fill(row, row + seen.begin, 0.0F);
    // The row has room for a whole last vector.
    hn::StoreU(hn::Neg(hn::Inf(kF32)), kF32, row + seen.end);
    Floats sums = hn::Zero(kF32);
    for (size_t i = seen.begin; i < seen.end; i += kLanes) {
      const Floats weights =
          ExpOfNegative(hn::Sub(hn::LoadU(kF32, row + i), hn::Set(kF32, largest)));
      hn::StoreU(weights, kF32, row + i);
      sums = hn::Add(sums, weights);
    }
    std::fill(row + seen.end, row + tile.keys.size(), 0.0F);
    const float total =
        hn::ReduceSum(kF32, sums) + (sinks_ != nullptr ? std::exp(sink - largest) : 0);
    tile.normalizers[query] = total == 0 ? 0 : 1 / total;
  }

  // Adds the weighted values of up to kValuesPerPanel keys, starting at index `key` within the
  // tile, to `columns` of the tile's outputs.
  void AddValues(const Tile& tile, size_t key, Range columns, float* scratch) const {
    if (key >= tile.keys.size()) return;
    const size_t count = std::min(kValuesPerPanel, tile.keys.size() - key);
    const auto add = [&]<typename T>(Matrix<const T> values) {
      for (size_t column = 0; column < columns.size(); column += kPanelWidth) {
        MultiplyByPanel({tile.scores.first + key, tile.scores.stride}, tile.size,
                        values.From(0, column), count, /*add=*/true,
                        tile.outputs.From(0, columns.begin + column));
      }
    };
    const uint8_t* first = CacheRow(v_, tile, tile.keys.begin + key) +
                           ggml_row_size(v_.type, static_cast<int64_t>(columns.begin));
    if (v_.type == GGML_TYPE_F16 && tile.size <= kFewQueries && columns.size() % kPanelWidth == 0)
      return add(Matrix<const uint16_t>{reinterpret_cast<const uint16_t*>(first), v_.nb[1] / 2});
    const Matrix<float> panel{scratch, RoundUp(columns.size(), kPanelWidth)};
    if (panel.stride > columns.size()) std::fill(scratch, panel.Row(count), 0.0F);
    const size_t bytes = ggml_row_size(v_.type, static_cast<int64_t>(columns.size()));
    for (size_t i = 0; i < count; ++i) {
      const uint8_t* values = first + i * v_.nb[1];
      for (size_t line = 0; line < bytes; line += kCacheLine)
        PrefetchLine(values, kValuesPerPanel * v_.nb[1] + line);
      ToFloats(v_.type, values, columns.size(), panel.Row(i));
    }
    add(Matrix<const float>{scratch, panel.stride});
  }

  void WriteOutputs(const Tile& tile, Range columns) const {
    for (size_t query = 0; query < tile.size; ++query) {
      const RowIndex at = IndexOf(tile, query);
      MapRow(
          columns.size(), Row<float>(node_, {at.i2, at.i1, at.i3}) + columns.begin,
          [&](Floats x) HWY_ATTR { return hn::Mul(x, hn::Set(kF32, tile.normalizers[query])); },
          tile.outputs.Row(query) + columns.begin);
    }
  }

  const ggml_tensor& node_;
  const ggml_tensor& q_;
  const ggml_tensor& k_;
  const ggml_tensor& v_;
  const ggml_tensor* mask_;
  const ggml_tensor* sinks_;
  size_t group_;  // The query heads for each KV head.
  float max_bias_;
  float soft_cap_;
  float scale_;
};

void Attend(const ggml_tensor& node, Workspace& workspace) { Attention(node).Run(workspace); }

Kernel ChooseAttention(const ggml_tensor& node) {
  const ggml_tensor& k = *node.src[1];
  const ggml_tensor& v = *node.src[2];
  const ggml_tensor* mask = node.src[3];
  const bool supported = HasFloatRows(*node.src[0]) && HasReadableRows(k) && HasReadableRows(v) &&
                         k.ne[1] > 0 && k.ne[2] == v.ne[2] &&
                         (mask == nullptr || (mask->type == GGML_TYPE_F16 && HasDenseRows(*mask)));
  return supported ? Attend : nullptr;
}

}  // namespace
}  // namespace drover::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace drover::kernels {

HWY_EXPORT(ChooseAttention);

Kernel FindAttention(const ggml_tensor& node) {
  return HWY_DYNAMIC_DISPATCH(ChooseAttention)(node);
}

}  // namespace drover::kernels
#endif
