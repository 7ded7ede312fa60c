#include "worker/llama/base/gguf_file.h"

#include <ggml-cpp.h>
#include <gguf.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <numeric>
#include <span>

#include "absl/strings/match.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"
#include "worker/llama/base/library.h"

namespace drover {

absl::Status CheckGgufFile(const std::filesystem::path& path) {
  const auto invalid = [&](const auto&... why) {
    return Failure(Reason::kModelInvalid, path.string(), why...);
  };
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return invalid(": ", std::strerror(errno));
  if (!S_ISREG(info.st_mode)) return invalid(" is not a regular file");
  std::ifstream file(path, std::ios::binary);
  if (!file) return invalid(": ", std::strerror(errno));
  std::string start(24, '\0');
  file.read(start.data(), static_cast<std::streamsize>(start.size()));
  start.resize(file.gcount());

  if (start.empty()) return invalid(" is empty; download it again");
  if (absl::StartsWith(start, "version https://git-lfs")) {
    return invalid(" is a Git LFS pointer, not a GGUF file; run `git lfs pull`");
  }
  if (path.extension() == ".safetensors") {
    return invalid(" is not a GGUF file; to import safetensors, name their folder");
  }
  if (!absl::StartsWith(start, GGUF_MAGIC)) {
    return invalid(" is not a GGUF file: it starts with ", Quoted(start.substr(0, 12)));
  }

  TakeLlamaError();
  const gguf_context_ptr gguf(
      gguf_init_from_file(path.c_str(), {.no_alloc = true, .ctx = nullptr}));
  if (!gguf) {
    return invalid(" is truncated or damaged (", TakeLlamaError(), "); download it again");
  }
  size_t needed = 0;
  for (int64_t i = 0; i < gguf_get_n_tensors(gguf.get()); ++i) {
    needed =
        std::max(needed, gguf_get_data_offset(gguf.get()) + gguf_get_tensor_offset(gguf.get(), i) +
                             gguf_get_tensor_size(gguf.get(), i));
  }
  if (static_cast<size_t>(info.st_size) < needed) {
    return invalid(" is truncated: it has ", info.st_size, " of ", needed,
                   " bytes; download it again");
  }
  return absl::OkStatus();
}

wire::Footprint FootprintOf(const std::filesystem::path& path) {
  const gguf_context_ptr gguf(
      gguf_init_from_file(path.c_str(), {.no_alloc = true, .ctx = nullptr}));
  const int64_t named = gguf ? gguf_find_key(gguf.get(), "general.architecture") : -1;
  if (named < 0 || gguf_get_kv_type(gguf.get(), named) != GGUF_TYPE_STRING) return {};
  // Some models have a value for each layer.
  const auto mean = [&](std::string_view name, double fallback) -> double {
    const int64_t key = gguf_find_key(
        gguf.get(), absl::StrCat(gguf_get_val_str(gguf.get(), named), ".", name).c_str());
    if (key >= 0 && gguf_get_kv_type(gguf.get(), key) == GGUF_TYPE_UINT32)
      return gguf_get_val_u32(gguf.get(), key);
    if (key < 0 || gguf_get_kv_type(gguf.get(), key) != GGUF_TYPE_ARRAY ||
        gguf_get_arr_n(gguf.get(), key) == 0)
      return fallback;
    if (const gguf_type type = gguf_get_arr_type(gguf.get(), key);
        type != GGUF_TYPE_INT32 && type != GGUF_TYPE_UINT32)
      return fallback;
    const std::span values(static_cast<const int32_t*>(gguf_get_arr_data(gguf.get(), key)),
                           gguf_get_arr_n(gguf.get(), key));
    return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  };
  const double heads = mean("attention.head_count", 0);
  const double head_size = heads > 0 ? mean("embedding_length", 0) / heads : 0;
  const double values =
      mean("block_count", 0) * mean("attention.head_count_kv", heads) *
      (mean("attention.key_length", head_size) + mean("attention.value_length", head_size));
  const bool caches = mean("pooling_type", 0) == 0;

  std::error_code error;
  uint64_t weights = std::filesystem::file_size(path, error);
  const std::string name = path.filename();
  if (const size_t part = name.rfind("-00001-of-"); part != std::string::npos) {
    for (const auto& entry : std::filesystem::directory_iterator(path.parent_path(), error)) {
      const std::string other = entry.path().filename();
      if (other != name && other.size() == name.size() &&
          other.starts_with(name.substr(0, part + 1)))
        weights += entry.file_size(error);
    }
  }
  wire::Footprint footprint;
  footprint.set_weight_bytes(weights);
  footprint.set_kv_bytes_per_token(caches ? static_cast<uint64_t>(std::clamp(2 * values, 0.0, 1e9))
                                          : 0);
  footprint.set_trained_context(static_cast<uint64_t>(std::max(mean("context_length", 0), 0.0)));
  return footprint;
}

std::string FileFingerprint(const std::filesystem::path& path) {
  struct stat info{};
  stat(path.c_str(), &info);
  return absl::StrCat(info.st_size, "@", info.st_mtim.tv_sec, ".", info.st_mtim.tv_nsec);
}

}  // namespace drover
