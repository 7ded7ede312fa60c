#include "daemon/supervisor/model_size.h"

#include <algorithm>

#include "lib/errors/failure.h"
#include "proto/images.h"

namespace drover {
namespace {

bool IsEncoder(const ModelSettings& model, const wire::Footprint& file) {
  return file.encoder() || !model.pooling.empty();
}

int WithinTrained(int context, const wire::Footprint& file) {
  const uint64_t trained = file.trained_context();
  return trained > 0 ? static_cast<int>(std::min<uint64_t>(context, trained)) : context;
}

// libmtmd reads the projector's weights into memory, so unlike the model's they are never shared.
uint64_t VisionBytes(const ModelSettings& model, const wire::ProjectorFootprint& projector) {
  if (projector.weight_bytes() == 0) return 0;
  const uint64_t wanted = model.image_size > 0 ? model.image_size : kDefaultImageSize;
  const uint64_t side =
      projector.tile() > 0 ? projector.tile() : std::max<uint64_t>(wanted, projector.least_side());
  const uint64_t across = projector.masked_patch() > 0 ? side / projector.masked_patch() : 0;
  // Two copies of the mask in F32, and one in F16.
  const uint64_t mask = 10 * across * across * across * across;
  return projector.weight_bytes() + side * side * projector.activation_bytes_per_pixel() + mask +
         kImageIdsCacheBytes + kPixelCacheBytes + kEmbeddingCacheBytes;
}

}  // namespace

ContextRange ContextRangeOf(const ModelSettings& model, const wire::Footprint& file) {
  const int least = WithinTrained(model.context > 0 ? model.context : wire::kDefaultContext, file);
  const bool fixed = model.context > 0 || model.memory > 0 || IsEncoder(model, file) ||
                     file.trained_context() == 0;
  return {least, fixed ? least : WithinTrained(kMaxDefaultContext, file)};
}

absl::Status CheckContext(const ModelSettings& model, const wire::Footprint& file) {
  if (model.context_is_limit || WithinTrained(model.context, file) == model.context)
    return absl::OkStatus();
  return Failure(Reason::kBadSettings, "a context of ", model.context, " is more than the ",
                 file.trained_context(), " tokens that it was trained for");
}

uint64_t KvCacheBytes(const ModelSettings& model, const wire::Footprint& file, int context) {
  const uint64_t as_f16 = wire::CellsFor(context) * file.kv_bytes_per_token();
  if (IsEncoder(model, file)) return as_f16;
  // A block of 32 values takes 34 bytes in Q8_0, and 64 in F16.
  return model.slots * (QuantizesCache(model) ? as_f16 / 64 * 34 : as_f16);
}

uint64_t WorkingBytes(const ModelSettings& model, const wire::Footprint& file, int context,
                      bool on_cpu) {
  const uint64_t cells = wire::CellsFor(context);
  const bool encoder = IsEncoder(model, file);
  const uint64_t slots = encoder ? 1 : model.slots;
  const uint64_t batch = encoder ? context : std::min<uint64_t>(wire::kMaxBatch, cells * slots);
  const uint64_t attention_mask = cells * sizeof(float);
  // A GPU reserves logits for a whole batch. On a CPU only the rows that are used take memory: one
  // for each slot and a few more, in two copies.
  const uint64_t logit_rows = encoder ? 0 : on_cpu ? 2 * (slots + wire::kMaxExtraLogits) : batch;
  return KvCacheBytes(model, file, context) + slots * file.state_bytes_per_slot() +
         batch * (file.activation_bytes_per_token() + attention_mask) +
         logit_rows * file.logit_bytes_per_token() + VisionBytes(model, file.projector());
}

}  // namespace drover
