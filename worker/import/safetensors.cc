#include "worker/import/safetensors.h"

#include <algorithm>
#include <fstream>
#include <set>

#include "lib/errors/macros.h"
#include "lib/text/display.h"
#include "worker/import/mapping.h"

namespace drover {
namespace {

constexpr uint64_t kMaxHeaderBytes = 100 << 20;

absl::Status ReadShard(const std::filesystem::path& path, TensorIndex& index) {
  static const std::map<std::string, ggml_type> types = {
      {"F32", GGML_TYPE_F32}, {"F16", GGML_TYPE_F16}, {"BF16", GGML_TYPE_BF16}};
  const std::string name = path.filename();
  std::error_code error;
  const uint64_t file_size = std::filesystem::file_size(path, error);
  if (error) return Failure(Reason::kModelInvalid, "cannot read ", name, ": ", error.message());
  std::ifstream file(path, std::ios::binary);
  uint64_t header_size = 0;
  if (!file.read(reinterpret_cast<char*>(&header_size), 8) || header_size > kMaxHeaderBytes ||
      header_size + 8 > file_size) {
    return Failure(Reason::kModelInvalid, name,
                   " is truncated, or not safetensors (a Git LFS pointer, perhaps)");
  }
  std::string text(header_size, '\0');
  file.read(text.data(), static_cast<ptrdiff_t>(header_size));
  ASSIGN_OR_RETURN(const Json header, ParseJsonObject(text, name));

  const uint64_t data_size = file_size - 8 - header_size;
  for (const auto& [key, entry] : header.items()) {
    // Older checkpoints store position_ids, which is just 0, 1, 2, ... and is not a weight.
    if (key == "__metadata__" || key.ends_with(".position_ids")) continue;
    const auto type = types.find(entry.at("dtype").get<std::string>());
    if (type == types.end()) {
      return CannotImport(absl::StrCat("the tensor ", Quoted(key), ", which is ",
                                       Quoted(entry.at("dtype").get<std::string>()),
                                       " and not F32, F16 or BF16,"));
    }
    const auto [begin, end] = entry.at("data_offsets").get<std::pair<uint64_t, uint64_t>>();
    if (end > data_size) {
      return Failure(Reason::kModelInvalid, name, " is truncated: it has ", file_size,
                     " bytes, and tensor ", Quoted(key), " ends past them");
    }
    StoredTensor tensor{path, 8 + header_size + begin, type->second,
                        entry.at("shape").get<std::vector<int64_t>>()};
    double elements = 1;
    for (const int64_t size : tensor.shape) elements *= static_cast<double>(size);
    if (begin > end || std::ranges::any_of(tensor.shape, [](int64_t size) { return size < 0; }) ||
        elements * static_cast<double>(ggml_type_size(tensor.type)) !=
            static_cast<double>(end - begin)) {
      return Failure(Reason::kModelInvalid, "tensor ", Quoted(key), " in ", name,
                     " has a size that does not fit its shape");
    }
    tensor.elements = static_cast<uint64_t>(elements);
    index.emplace(key, std::move(tensor));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<float>> StoredTensor::Read() const {
  std::vector<float> values(elements);
  std::vector<char> narrow(type == GGML_TYPE_F32 ? 0 : elements * 2);
  std::ifstream in(file, std::ios::binary);
  in.seekg(static_cast<ptrdiff_t>(offset));
  if (!in.read(narrow.empty() ? reinterpret_cast<char*>(values.data()) : narrow.data(),
               static_cast<ptrdiff_t>(elements * ggml_type_size(type)))) {
    return Failure(Reason::kModelInvalid, "cannot read ", file.string());
  }
  if (!narrow.empty()) {
    ggml_get_type_traits(type)->to_float(narrow.data(), values.data(), std::ssize(values));
  }
  return values;
}

absl::StatusOr<TensorIndex> ReadSafetensors(const std::filesystem::path& folder) {
  return WithJsonErrors("the safetensors header", [&]() -> absl::StatusOr<TensorIndex> {
    std::set<std::string> shards = {"model.safetensors"};
    const std::filesystem::path list = folder / "model.safetensors.index.json";
    std::error_code error;
    if (!std::filesystem::exists(folder / *shards.begin(), error) &&
        std::filesystem::exists(list, error)) {
      ASSIGN_OR_RETURN(const Json json, ReadJsonFile(list));
      shards.clear();
      for (const Json& shard : json.at("weight_map")) shards.insert(shard.get<std::string>());
    }
    TensorIndex index;
    for (const std::string& shard : shards) {
      RETURN_IF_ERROR(ReadShard(folder / std::filesystem::path(shard).filename(), index));
    }
    return index;
  });
}

}  // namespace drover
