#include "worker/llama/vision/projector.h"

#include "absl/strings/str_cat.h"
#include "worker/llama/base/library.h"

namespace drover {
namespace {

// In the order of M-RoPE's sections.
std::array<llama_pos, 4> PositionOf(const mtmd_image_tokens* run, llama_pos start, size_t token) {
  const mtmd_decoder_pos at = mtmd_image_tokens_get_decoder_pos(run, start, token);
  return {static_cast<llama_pos>(at.t), static_cast<llama_pos>(at.y), static_cast<llama_pos>(at.x),
          static_cast<llama_pos>(at.z)};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Projector>> Projector::Load(const ProjectorFile& file,
                                                           const llama_model* model,
                                                           const Options& options) {
  auto projector = std::make_unique<Projector>();
  projector->width_ = llama_model_n_embd_inp(model);
  if (options.own_kernels) projector->hook_ = std::make_unique<kernels::GraphHook>(options.threads);
  mtmd_context_params params = mtmd_context_params_default();
  params.use_gpu = options.on_gpu;
  params.n_threads = options.threads;
  params.print_timings = params.warmup = false;
  params.cb_eval = OnNode;
  params.cb_eval_user_data = projector.get();
  TakeLlamaError();
  projector->context_.reset(mtmd_init_from_file(file.path.c_str(), model, params));
  if (projector->context_) return projector;
  return absl::InvalidArgumentError(
      absl::StrCat("cannot load ", file.path.string(), ": ", TakeLlamaError()));
}

absl::StatusOr<mtmd::input_chunks_ptr> Projector::Split(const wire::Bitmap& bitmap) const {
  const mtmd::bitmap_ptr copy(mtmd_bitmap_init(
      bitmap.width(), bitmap.height(), reinterpret_cast<const uint8_t*>(bitmap.rgb().data())));
  const mtmd_bitmap* only = copy.get();
  // libmtmd never sees a message's text, so that cannot become its marker.
  const mtmd_input_text text{.text = mtmd_default_marker()};
  mtmd::input_chunks_ptr chunks(mtmd_input_chunks_init());
  try {
    if (mtmd_tokenize(context_.get(), chunks.get(), &text, &only, 1) == 0) return chunks;
    return absl::InternalError("cannot preprocess an image: " + TakeLlamaError());
  } catch (const std::exception& error) {
    return absl::InternalError(absl::StrCat("cannot preprocess an image: ", error.what()));
  }
}

// ggml first asks about each node whether to stop after it, and then calls again at each stop.
bool Projector::OnNode(ggml_tensor* node, bool ask, void* projector) {
  const auto& self = *static_cast<const Projector*>(projector);
  if (!ask) return self.go_on_();
  const ggml_op op = node->op;  // The hook may change it.
  if (self.hook_) kernels::GraphHook::OnNode(node, ask, self.hook_.get());
  return op == GGML_OP_NORM || op == GGML_OP_RMS_NORM || op == GGML_OP_FLASH_ATTN_EXT ||
         op == GGML_OP_SOFT_MAX || op == GGML_OP_UNARY || op == GGML_OP_GLU;
}

absl::StatusOr<ImageEmbedding> Projector::Encode(const mtmd_input_chunk* run,
                                                 std::function<bool()> go_on) {
  go_on_ = std::move(go_on);
  try {
    if (go_on_() && mtmd_encode_chunk(context_.get(), run) != 0)
      return absl::InternalError("cannot encode an image: " + TakeLlamaError());
  } catch (const std::exception& error) {
    return absl::InternalError(absl::StrCat("cannot encode an image: ", error.what()));
  }
  if (!go_on_()) return absl::CancelledError("the image is no longer needed");

  const size_t tokens = mtmd_input_chunk_get_n_tokens(run);
  const float* values = mtmd_get_output_embd(context_.get());
  ImageEmbedding embedding{.values = {values, values + tokens * width_},
                           .bidirectional = IsBidirectional(run)};
  embedding.coordinates.resize(mtmd_decode_use_mrope(context_.get()) ? 4 : 1);
  const mtmd_image_tokens* grid = mtmd_input_chunk_get_tokens_image(run);
  for (size_t token = 0; token < tokens; ++token) {
    const std::array<llama_pos, 4> at_0 = PositionOf(grid, 0, token);
    const std::array<llama_pos, 4> at_1 = PositionOf(grid, 1, token);
    for (size_t section = 0; section < embedding.coordinates.size(); ++section)
      embedding.coordinates[section].push_back({at_0[section], at_1[section] - at_0[section]});
  }
  return embedding;
}

}  // namespace drover
