#include "worker/llama/encoder/bert_head.h"

#include <fcntl.h>
#include <ggml-cpp.h>
#include <cmath>
#include <cstring>
#include <numeric>
#include "absl/strings/str_cat.h"
#include "lib/errors/macros.h"

namespace drover {

absl::StatusOr<std::unique_ptr<BertHead>> BertHead::Read(const std::string& path) {
  std::unique_ptr<BertHead> head(new BertHead);
  head->file_ = Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const gguf_context_ptr gguf(
      gguf_init_from_file(path.c_str(), {.no_alloc = true, .ctx = nullptr}));
  const auto find = [&](const char* name) {
    return gguf ? gguf_find_tensor(gguf.get(), name) : -1;
  };
  const auto offset = [&](int64_t tensor) {
    return gguf_get_data_offset(gguf.get()) + gguf_get_tensor_offset(gguf.get(), tensor);
  };
  const auto read = [&](const char* name, std::vector<float>& values) {
    const int64_t tensor = find(name);
    if (tensor < 0) {
      return absl::InvalidArgumentError(
          absl::StrCat(path, " lacks the tensor ", name,
                       ", so its scores would be wrong; name the model's safetensors instead, and "
                       "Drover imports them"));
    }
    const ggml_type type = gguf_get_tensor_type(gguf.get(), tensor);
    values.resize(gguf_get_tensor_size(gguf.get(), tensor) / ggml_type_size(type) *
                  ggml_blck_size(type));
    return head->ReadValues(type, offset(tensor), values);
  };
  RETURN_IF_ERROR(read("cls.weight", head->pooler_.weights));
  RETURN_IF_ERROR(read("cls.bias", head->pooler_.bias));
  RETURN_IF_ERROR(read("cls.output.weight", head->output_.weights));
  RETURN_IF_ERROR(read("cls.output.bias", head->output_.bias));

  // Of this family, only DistilBERT has no token types.
  head->relu_ = find("token_types.weight") < 0;
  std::vector<float> types;
  if (!head->relu_) RETURN_IF_ERROR(read("token_types.weight", types));
  const size_t width = head->pooler_.bias.size();
  if (const int64_t tokens = find("token_embd.weight"); tokens >= 0 && types.size() >= 2 * width) {
    head->token_type_ = gguf_get_tensor_type(gguf.get(), tokens);
    head->token_offset_ = offset(tokens);
    head->second_type_.resize(width);
    for (size_t i = 0; i < width; ++i) head->second_type_[i] = types[width + i] - types[i];
  }
  return head;
}

absl::Status BertHead::ReadValues(ggml_type type, size_t offset, std::span<float> out) const {
  std::vector<char> bytes(ggml_row_size(type, std::ssize(out)));
  if (pread(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) !=
      std::ssize(bytes)) {
    return absl::DataLossError("the model's file cannot be read");
  }
  if (type == GGML_TYPE_F32) {
    std::memcpy(out.data(), bytes.data(), bytes.size());
  } else {
    ggml_get_type_traits(type)->to_float(bytes.data(), out.data(), std::ssize(out));
  }
  return absl::OkStatus();
}

absl::Status BertHead::Embed(int32_t id, bool second, float* out) const {
  const size_t row = ggml_row_size(token_type_, std::ssize(second_type_));
  RETURN_IF_ERROR(ReadValues(token_type_, token_offset_ + id * row, {out, second_type_.size()}));
  for (size_t i = 0; second && i < second_type_.size(); ++i) out[i] += second_type_[i];
  return absl::OkStatus();
}

std::vector<float> BertHead::Layer::Apply(std::span<const float> in) const {
  std::vector<float> out = bias;
  for (size_t row = 0; row < out.size(); ++row) {
    out[row] = std::inner_product(in.begin(), in.end(), &weights[row * in.size()], out[row]);
  }
  return out;
}

std::vector<float> BertHead::Apply(std::span<const float> state) const {
  std::vector<float> pooled = pooler_.Apply(state);
  for (float& value : pooled) value = relu_ ? std::max(value, 0.0F) : std::tanh(value);
  return output_.Apply(pooled);
}

}  // namespace drover
