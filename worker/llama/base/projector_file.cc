#include "worker/llama/base/projector_file.h"

#include <ggml-cpp.h>

#include <algorithm>
#include <iostream>
#include <vector>

#include "lib/download/digest.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/gguf_names.h"
#include "proto/images.h"
#include "worker/llama/base/gguf_file.h"

namespace drover {
namespace {

absl::StatusOr<ProjectorFile> ReadProjectorFile(const std::filesystem::path& path) {
  RETURN_IF_ERROR(CheckGgufFile(path));
  const gguf_context_ptr gguf(
      gguf_init_from_file(path.c_str(), {.no_alloc = true, .ctx = nullptr}));
  const auto find = [&](const char* name, gguf_type type) -> std::optional<int64_t> {
    const int64_t key = gguf ? gguf_find_key(gguf.get(), name) : -1;
    if (key < 0 || gguf_get_kv_type(gguf.get(), key) != type) return std::nullopt;
    return key;
  };
  const auto number = [&](const char* name) {
    const auto key = find(name, GGUF_TYPE_UINT32);
    return key ? static_cast<int>(std::min(gguf_get_val_u32(gguf.get(), *key), 1U << 16)) : 0;
  };
  const auto sees = find("clip.has_vision_encoder", GGUF_TYPE_BOOL);
  if (!sees || !gguf_get_val_bool(gguf.get(), *sees))
    return Failure(Reason::kModelInvalid, path.string(), " is not a vision projector (mmproj)");

  ProjectorFile file{path};
  const auto kind = find("clip.projector_type", GGUF_TYPE_STRING);
  const int tile = number("clip.vision.image_size");
  const int size = number("clip.vision.preproc_image_size");
  if (kind && gguf_get_val_str(gguf.get(), *kind) == std::string_view("idefics3") && tile > 0 &&
      size % tile == 0 && size > 0 && size <= kMaxImageSize) {
    file.tiled_size = size;
    file.footprint.set_tile(tile);
  }
  file.footprint.set_least_side(std::min(tile, kMaxImageSize));
  if (number("clip.vision.n_wa_pattern") > 0)
    file.footprint.set_masked_patch(number("clip.vision.patch_size"));
  file.footprint.set_weight_bytes(FileStamp::Of(path).size);
  // A patch's values in the widest layer, our kernels' copy of them, and a few copies of the
  // pixels.
  const uint64_t patch = std::max(number("clip.vision.patch_size"), 1);
  const uint64_t values =
      3 * number("clip.vision.feed_forward_length") + 6 * number("clip.vision.embedding_length");
  file.footprint.set_activation_bytes_per_pixel(sizeof(float) * (values / (patch * patch) + 18));
  return file;
}

std::optional<std::filesystem::path> ProjectorBeside(const std::filesystem::path& model) {
  const std::filesystem::path folder = std::filesystem::absolute(model).parent_path();
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error);
       entry != std::filesystem::directory_iterator(); entry.increment(error))
    names.push_back(entry->path().filename());
  const std::optional<size_t> chosen =
      ChooseProjector(model.filename().string(), names, /*any_name=*/false);
  return chosen ? std::optional(folder / names[*chosen]) : std::nullopt;
}

}  // namespace

absl::StatusOr<std::optional<ProjectorFile>> FindProjector(const std::filesystem::path& model,
                                                           const std::string& setting) {
  if (setting == kNoProjector) return std::nullopt;
  if (!setting.empty()) return ReadProjectorFile(setting);
  const std::optional<std::filesystem::path> beside = ProjectorBeside(model);
  if (!beside) return std::nullopt;
  absl::StatusOr<ProjectorFile> file = ReadProjectorFile(*beside);
  if (file.ok()) return file;
  std::cerr << absl::StrCat("the model is served for text only: ", file.status().message(), "\n");
  return std::nullopt;
}

void DescribeVision(wire::ModelDescription& description) {
  description.set_vision(true);
  for (const std::string_view text :
       {"<|image_pad|>", "<image_soft_token>", "<IMG_CONTEXT>", "<|media_pad|>", "<|patch|>",
        "<|image|>", "[IMG]", "<image>"}) {
    const auto marker = std::ranges::find(description.markers(), text, &wire::Marker::text);
    if (marker != description.markers().end()) return description.set_image_token_id(marker->id());
  }
}

}  // namespace drover
