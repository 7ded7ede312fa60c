#include "worker/llama/vision/image_tokenizer.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/errors/macros.h"
#include "worker/image/decode.h"
#include "worker/loop/outbox.h"

namespace drover {
namespace {

std::vector<const mtmd_input_chunk*> ListChunks(const mtmd::input_chunks_ptr& chunks) {
  std::vector<const mtmd_input_chunk*> list(mtmd_input_chunks_size(chunks.get()));
  for (size_t i = 0; i < list.size(); ++i) list[i] = mtmd_input_chunks_get(chunks.get(), i);
  return list;
}

bool IsTextChunk(const mtmd_input_chunk* chunk) {
  return mtmd_input_chunk_get_type(chunk) == MTMD_INPUT_CHUNK_TYPE_TEXT;
}

// The tiles that come before the overview. An image of one tile has only the overview.
int CountTiles(const wire::Bitmap& pixels, int tile) {
  const int tiles = (pixels.width() / tile) * (pixels.height() / tile);
  return tiles > 1 ? tiles : 0;
}

// libmtmd scales any image to the width `tiled_size`. A strip of that width is left as it is, so
// its first run is exactly the tile at its left end.
wire::Bitmap StripWithTile(const wire::Bitmap& pixels, int index, int tile, int tiled_size) {
  wire::Bitmap strip;
  strip.set_width(tiled_size);
  strip.set_height(tile);
  strip.mutable_rgb()->resize(size_t{3} * tiled_size * tile);
  const size_t columns = pixels.width() / tile;
  const size_t left = index % columns * tile;
  const size_t top = index / columns * tile;
  for (int y = 0; y < tile; ++y) {
    std::copy_n(&pixels.rgb()[3 * ((top + y) * pixels.width() + left)], 3 * tile,
                &(*strip.mutable_rgb())[size_t{3} * y * tiled_size]);
  }
  return strip;
}

}  // namespace

ImageTokenizer::ImageTokenizer(const Projector& projector, const ProjectorFile& file,
                               int image_size, absl::Duration decode_timeout)
    : projector_(projector),
      tile_(static_cast<int>(file.footprint.tile())),
      tiled_size_(file.tiled_size),
      image_size_(image_size > 0 ? image_size
                  : tile_ > 0    ? tiled_size_
                                 : kDefaultImageSize),
      decode_timeout_(decode_timeout) {}

std::string ImageTokenizer::CacheKey(const wire::Image& image,
                                     const std::string& cache_scope) const {
  return HashOfRun(image, image_size_, 0) + cache_scope;
}

absl::StatusOr<std::shared_ptr<const wire::DecodedImage>> ImageTokenizer::Decode(
    const wire::Image& image, const std::string& cache_scope, std::function<bool()> cancelled) {
  const std::string key = CacheKey(image, cache_scope);
  if (auto known = pixels_.Find(key)) return known;
  ASSIGN_OR_RETURN(wire::DecodedImage decoded,
                   DecodeInChild(image, {.size = image_size_,
                                         .tile = tile_,
                                         .timeout = decode_timeout_,
                                         .cancelled = std::move(cancelled)}));
  const size_t bytes = decoded.ByteSizeLong();
  return pixels_.Put(key, std::move(decoded), bytes);
}

absl::StatusOr<wire::TokenIds> ImageTokenizer::Tokenize(const wire::Image& image,
                                                        const std::string& cache_scope,
                                                        const Vocabulary& vocabulary) {
  const std::string key = CacheKey(image, cache_scope);
  std::shared_ptr<const Ids> known = ids_.Find(key);
  if (!known) {
    ASSIGN_OR_RETURN(const auto decoded, Decode(image, cache_scope, nullptr));
    ASSIGN_OR_RETURN(const Ids ids, tile_ > 0 ? IdsOfTiles(image, *decoded, vocabulary)
                                              : IdsOfWhole(image, *decoded));
    known = ids_.Put(key, ids, ids.size() * sizeof(int32_t));
  }
  wire::TokenIds result;
  result.mutable_ids()->Assign(known->begin(), known->end());
  result.add_ends(result.ids_size());
  return result;
}

absl::Status ImageTokenizer::AddRun(const wire::Image& image, int index,
                                    const mtmd_input_chunk* run, Ids& ids) const {
  const size_t tokens = mtmd_input_chunk_get_n_tokens(run);
  if (tokens < kShortestImageRun) {
    return WithFault(
        absl::InvalidArgumentError(image.name() + " is too small for this model; enlarge it"),
        wire::FAULT_REQUEST);
  }
  if (projector_.IsBidirectional(run) && tokens > wire::kMaxBatch)
    return absl::InternalError(
        absl::StrCat("an image's ", tokens, " tokens do not fit in one batch"));
  std::ranges::copy(
      ImageRunIds(HashOfRun(image, image_size_, index), tokens, mtmd_input_chunk_get_n_pos(run)),
      std::back_inserter(ids));
  return absl::OkStatus();
}

absl::StatusOr<ImageTokenizer::Ids> ImageTokenizer::IdsOfWhole(
    const wire::Image& image, const wire::DecodedImage& decoded) const {
  ASSIGN_OR_RETURN(const mtmd::input_chunks_ptr chunks, projector_.Split(decoded.pixels()));
  Ids ids;
  int runs = 0;
  for (const mtmd_input_chunk* chunk : ListChunks(chunks)) {
    if (!IsTextChunk(chunk)) {
      RETURN_IF_ERROR(AddRun(image, runs++, chunk, ids));
      continue;
    }
    size_t count = 0;
    const llama_token* text = mtmd_input_chunk_get_tokens_text(chunk, &count);
    // libmtmd gives LLAMA_TOKEN_NULL for a marker that the vocabulary lacks.
    std::copy_if(text, text + count, std::back_inserter(ids),
                 [](llama_token id) { return id >= 0; });
  }
  return ids;
}

absl::StatusOr<ImageTokenizer::Ids> ImageTokenizer::IdsOfTiles(const wire::Image& image,
                                                               const wire::DecodedImage& decoded,
                                                               const Vocabulary& vocabulary) const {
  constexpr std::string_view kEdge = "<fake_token_around_image>";
  ASSIGN_OR_RETURN(const RunInput any, InputOf(decoded, 0));  // All runs have the same size.
  Ids ids;
  const auto add_text = [&](const std::string& text) {
    std::ranges::copy(vocabulary.TokenizeMarker(text), std::back_inserter(ids));
  };
  const int tiles = CountTiles(decoded.pixels(), tile_);
  const int columns = decoded.pixels().width() / tile_;
  for (int i = 0; i < tiles; ++i) {
    add_text(absl::StrCat(i > 0 && i % columns == 0 ? "\n" : "", kEdge, "<row_", i / columns + 1,
                          "_col_", i % columns + 1, ">"));
    RETURN_IF_ERROR(AddRun(image, i, any.chunk, ids));
  }
  add_text(absl::StrCat(tiles > 0 ? "\n\n" : "", kEdge, "<global-img>"));
  RETURN_IF_ERROR(AddRun(image, tiles, any.chunk, ids));
  add_text(std::string(kEdge));
  return ids;
}

absl::StatusOr<ImageTokenizer::RunInput> ImageTokenizer::InputOf(const ImageRun& run,
                                                                 std::function<bool()> cancelled) {
  ASSIGN_OR_RETURN(const auto decoded, Decode(*run.image, run.cache_scope, std::move(cancelled)));
  return InputOf(*decoded, run.index);
}

absl::StatusOr<ImageTokenizer::RunInput> ImageTokenizer::InputOf(const wire::DecodedImage& decoded,
                                                                 int index) const {
  RunInput input{};
  if (tile_ == 0) {
    ASSIGN_OR_RETURN(input.owner, projector_.Split(decoded.pixels()));
  } else {
    const bool overview = index >= CountTiles(decoded.pixels(), tile_);
    ASSIGN_OR_RETURN(input.owner, projector_.Split(StripWithTile(
                                      overview ? decoded.overview() : decoded.pixels(),
                                      overview ? 0 : index, tile_, tiled_size_)));
    index = 0;
  }
  std::vector<const mtmd_input_chunk*> runs = ListChunks(input.owner);
  std::erase_if(runs, IsTextChunk);
  if (index >= std::ssize(runs)) return absl::InternalError("an image has fewer runs than its ids");
  input.chunk = runs[index];
  return input;
}

}  // namespace drover
