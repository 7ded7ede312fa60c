#pragma once

#include <mtmd.h>

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/kernels/graph_hook.h"
#include "worker/llama/base/projector_file.h"

namespace drover {

// One run of image tokens, as the language model takes it.
struct ImageEmbedding {
  // A token is at `offset + per_start * start` in a run that starts at the position `start`.
  struct Coordinate {
    llama_pos offset;
    llama_pos per_start;
  };

  size_t tokens() const { return coordinates[0].size(); }

  std::vector<float> values;  // A row for each token.
  // For each token. There is one list, or with M-RoPE, one for each of its four sections.
  std::vector<std::vector<Coordinate>> coordinates;
  bool bidirectional = false;  // The tokens attend to each other in both directions.
};

// A model's image encoder, on libmtmd.
class Projector {
 public:
  struct Options {
    int threads = 1;
    bool on_gpu = false;
    bool own_kernels = false;
  };

  // `model` must outlive the result.
  static absl::StatusOr<std::unique_ptr<Projector>> Load(const ProjectorFile& file,
                                                         const llama_model* model,
                                                         const Options& options);

  // Preprocesses an image into chunks: runs of image tokens, and the text that the model expects
  // around them. Safe on any thread.
  absl::StatusOr<mtmd::input_chunks_ptr> Split(const wire::Bitmap& bitmap) const;
  bool IsBidirectional(const mtmd_input_chunk* run) const {
    return mtmd_decode_use_non_causal(context_.get(), run);
  }

  // One call at a time. `go_on` is called before the first operation and several times in each
  // layer. It may block, and returns false to give up.
  absl::StatusOr<ImageEmbedding> Encode(const mtmd_input_chunk* run, std::function<bool()> go_on);

 private:
  static bool OnNode(ggml_tensor* node, bool ask, void* projector);

  std::unique_ptr<kernels::GraphHook> hook_;  // Null without our kernels.
  mtmd::context_ptr context_;
  size_t width_ = 0;
  std::function<bool()> go_on_;
};

}  // namespace drover
