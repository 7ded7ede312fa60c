#include "worker/llama/vision/image_encoder.h"

#include "lib/errors/macros.h"

namespace drover {
namespace {

// How long encoding delays the next token of other replies, unless their own step takes longer.
constexpr std::chrono::milliseconds kEncodingSlice{100};

}  // namespace

absl::StatusOr<ImageEmbedding> ImageEncoder::Encode(const ImageRun& run, SteppedTask& task) {
  ASSIGN_OR_RETURN(const ImageTokenizer::RunInput input,
                   tokenizer_.InputOf(run, [&] { return task.abandoned(); }));
  if (mtmd_input_chunk_get_n_tokens(input.chunk) != run.end - run.begin)
    return absl::InternalError("an image has another number of tokens than its ids");
  return projector_->Encode(input.chunk, [&] { return task.Pause(); });
}

absl::StatusOr<ImageEncoder::EmbeddingPtr> ImageEncoder::Step(const ImageRun& run,
                                                              bool others_waiting,
                                                              absl::Duration others_time) {
  if (!IsWorkingOn(run)) {
    task_key_ = run.cache_key;
    task_.emplace([this, run](SteppedTask& task) { result_ = Encode(run, task); });
  }
  const std::chrono::milliseconds patience =
      others_waiting ? std::chrono::milliseconds(1) : kEncodingSlice;
  const auto slice = std::max(kEncodingSlice, absl::ToChronoMilliseconds(others_time));
  if (task_ && !task_->Advance(slice, patience)) return nullptr;
  task_.reset();
  ASSIGN_OR_RETURN(ImageEmbedding embedding, std::exchange(result_, absl::UnknownError("")));
  const size_t bytes =
      embedding.values.size() * sizeof(float) +
      embedding.coordinates.size() * embedding.tokens() * sizeof(ImageEmbedding::Coordinate);
  return embeddings_.Put(run.cache_key, std::move(embedding), bytes);
}

}  // namespace drover
