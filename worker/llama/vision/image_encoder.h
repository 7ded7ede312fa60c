#pragma once

#include <memory>
#include <optional>

#include "worker/llama/vision/image_tokenizer.h"
#include "worker/llama/vision/stepped_task.h"

namespace drover {

// Computes the embeddings of images' runs, one run at a time and in short steps, and caches them.
// For the stepping thread, except that tokenizer() is safe on any.
class ImageEncoder {
 public:
  using EmbeddingPtr = std::shared_ptr<const ImageEmbedding>;

  // The last two are as for ImageTokenizer.
  ImageEncoder(std::unique_ptr<Projector> projector, const ProjectorFile& file, int image_size,
               absl::Duration decode_timeout)
      : projector_(std::move(projector)),
        tokenizer_(*projector_, file, image_size, decode_timeout) {}

  ImageTokenizer& tokenizer() { return tokenizer_; }

  // Null if it is not cached.
  EmbeddingPtr Find(const ImageRun& run) { return embeddings_.Find(run.cache_key); }
  bool IsWorkingOn(const ImageRun& run) const { return task_ && task_key_ == run.cache_key; }

  // Works on the run, and returns null if there is more to do. What was done for any other run is
  // lost. `others_time` is what other work has just taken, and the encoder gets as much, or at
  // least 100 ms. With `others_waiting`, it does not wait long for the image to be decoded.
  absl::StatusOr<EmbeddingPtr> Step(const ImageRun& run, bool others_waiting,
                                    absl::Duration others_time);

 private:
  absl::StatusOr<ImageEmbedding> Encode(const ImageRun& run, SteppedTask& task);

  std::unique_ptr<Projector> projector_;
  ImageTokenizer tokenizer_;
  LruCache<ImageEmbedding> embeddings_{kEmbeddingCacheBytes};
  std::string task_key_;
  absl::StatusOr<ImageEmbedding> result_;  // Written by the task.
  std::optional<SteppedTask> task_;        // Last, since it uses all the others.
};

}  // namespace drover
