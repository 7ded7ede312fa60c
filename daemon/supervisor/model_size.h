// The contexts that a model can have, and the memory that it needs with each.
#pragma once

#include "absl/status/status.h"
#include "daemon/supervisor/model_assignment.h"

namespace drover {

// The largest context that a model gets without a `context` setting.
inline constexpr int kMaxDefaultContext = 16384;

// The contexts from which ChooseContexts() picks. There is only one for a model with a `context` or
// `memory` setting, and for an encoder, whose memory grows with the square of its context.
struct ContextRange {
  int least = 0;
  int most = 0;
};
ContextRange ContextRangeOf(const ModelSettings& model, const wire::Footprint& file);

// Fails if the model's own `context` is more than it was trained for.
absl::Status CheckContext(const ModelSettings& model, const wire::Footprint& file);

// The KV cache of all slots.
uint64_t KvCacheBytes(const ModelSettings& model, const wire::Footprint& file, int context);
// The KV cache, recurrent state and compute buffers.
uint64_t WorkingBytes(const ModelSettings& model, const wire::Footprint& file, int context,
                      bool on_cpu);

inline bool QuantizesCache(const ModelSettings& model) { return model.kv_cache == "q8_0"; }

}  // namespace drover
